# Builds the WebAssembly modules into web/.

.PHONY: web web-tests

# An Emscripten on the PATH is used as it is. Otherwise one comes from conda-forge.
ifeq ($(shell command -v emcmake),)
EMSCRIPTEN_DIR ?= $(abspath build/emscripten)
BINARYEN_DIR ?= $(abspath build/binaryen)
EMCMAKE := $(EMSCRIPTEN_DIR)/bin/emcmake
export EM_BINARYEN_ROOT := $(BINARYEN_DIR)

web: $(EMCMAKE) $(BINARYEN_DIR)/bin/wasm-opt

$(EMCMAKE):
	micromamba create --quiet --yes --prefix $(EMSCRIPTEN_DIR) -c conda-forge emscripten=4.0.9

# The Binaryen that comes with it is too old to take its options, and fails every optimized link.
$(BINARYEN_DIR)/bin/wasm-opt:
	micromamba create --quiet --yes --prefix $(BINARYEN_DIR) -c conda-forge binaryen=121
else
EMCMAKE := emcmake
endif

# Set this to build only some of the modules, such as unity-relaxed.
WEB_TARGETS ?= all

# ggml asks the linker for its version, and Emscripten then leaves an a.out in the current folder.
web: $(VENV)/.tools
	mkdir -p build/web
	cd build/web && $(EMCMAKE) cmake ../.. -G Ninja -DUNITY_WERROR=ON $(LEFT_OUT) $(CMAKE_FLAGS)
	$(BIN)/cmake --build build/web --parallel $(shell getconf _NPROCESSORS_ONLN) --target $(WEB_TARGETS)

# The modules, and the programs that tests/wasm runs.
web-tests: web
	$(BIN)/cmake --build build/web --target serve_wasm_simd serve_wasm_relaxed serve_as_on_arm
