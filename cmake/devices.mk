# Builds and tests for GPUs, ARM and apps. Each has a folder in build/, and leaves the installed
# library alone: Python takes the one that PYTHONPATH leads to.

.PHONY: build-vulkan test-vulkan build-cuda test-cuda bench-cuda check-cuda test-arm test-arm32 test-static

# Takes the build's name and its options.
define build_runtime
	$(BIN)/cmake -S . -B build/$1 -G Ninja -DCMAKE_INSTALL_LIBDIR=lib -DUNITY_WERROR=ON $2 $(CMAKE_FLAGS)
	$(BIN)/cmake --build build/$1 --parallel $(shell getconf _NPROCESSORS_ONLN)
	$(BIN)/cmake --install build/$1 --prefix build/$1/unity_ggml/_native > /dev/null
endef

VULKAN_SDK_DIR := $(abspath build/vulkan-sdk)

$(VULKAN_SDK_DIR)/bin/glslc:
	micromamba create --quiet --yes --prefix $(VULKAN_SDK_DIR) -c conda-forge \
		mesa-lavapipe shaderc libvulkan-loader libvulkan-headers spirv-headers

build-vulkan: export PATH := $(PATH):$(VULKAN_SDK_DIR)/bin
build-vulkan: install $(VULKAN_SDK_DIR)/bin/glslc
	$(call build_runtime,vulkan,-DUNITY_VULKAN=ON -DCMAKE_PREFIX_PATH=$(VULKAN_SDK_DIR) \
		-DCMAKE_INSTALL_RPATH=$(VULKAN_SDK_DIR)/lib \
		-DVulkan_GLSLC_EXECUTABLE=$(abspath cmake/glslc-without-extensions))

# ggml passes over a Vulkan device that is a CPU, as lavapipe is, unless it is named.
ON_LAVAPIPE = PYTHONPATH=$(abspath build/vulkan) UNITY_TEST_DEVICE=vulkan GGML_VK_VISIBLE_DEVICES=0 \
	VK_DRIVER_FILES=$(wildcard $(VULKAN_SDK_DIR)/share/vulkan/icd.d/lvp_icd.*.json)

test-vulkan: build-vulkan
	$(ON_LAVAPIPE) GGML_VK_DISABLE_F16=1 $(BIN)/pytest tests/devices/test_exact.py
	$(ON_LAVAPIPE) $(BIN)/pytest tests/devices --ignore tests/devices/test_exact.py

# This machine's GPU. With none, code that any from Ampere on compiles when it first runs.
CUDA_ARCHITECTURES ?= $(if $(shell command -v nvidia-smi),native,80-virtual)
CUDA_MAJOR = $(shell nvcc --version | sed -n 's/.*release \([0-9]*\).*/\1/p')

build-cuda: install
	echo '#include <cublas_v2.h>' | nvcc -E -x cu - > /dev/null 2>&1 || \
		$(BIN)/pip install --quiet 'nvidia-cublas==$(CUDA_MAJOR).*' 'nvidia-nvml-dev==$(CUDA_MAJOR).*'
	$(call build_runtime,cuda,-DUNITY_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=$(CUDA_ARCHITECTURES))

# CUDA cannot be kept from rounding, so the exact tests are left out.
test-cuda: build-cuda
	PYTHONPATH=$(abspath build/cuda) UNITY_TEST_DEVICE=cuda \
		$(BIN)/pytest tests/devices --ignore tests/devices/test_exact.py

bench-cuda: build-cuda
	-$(BIN)/pip install --quiet --constraint constraints.txt ctranslate2
	PYTHONPATH=$(abspath build/cuda) $(BIN)/python -m benchmarks.gpu --device cuda

check-cuda: test-cuda bench-cuda

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-arm: install
	$(BIN)/cmake -S . -B build/arm -G Ninja -DUNITY_WERROR=ON --toolchain cmake/arm-linux.cmake
	$(BIN)/cmake --build build/arm --target unity_serve
	$(BIN)/pytest --numprocesses auto -m arm tests/arm

# Needs Debian's g++-arm-linux-gnueabihf and qemu-user.
test-arm32: install
	$(call build_runtime,arm32,-DUNITY_STATIC=ON --toolchain cmake/arm32-linux.cmake)
	$(BIN)/cmake --build build/arm32 --target unity_serve
	$(BIN)/pytest --numprocesses auto -m arm32 tests/arm

test-static: install
	$(call build_runtime,static,-DUNITY_STATIC=ON -DUNITY_ALL_KERNELS=OFF $(LEFT_OUT))
	$(BIN)/pytest -m static tests/native/test_static.py
