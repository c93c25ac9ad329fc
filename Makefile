PYTHON ?= python3
VENV ?= .venv

export PATH := $(abspath $(VENV))/bin:$(PATH)
export UNITY_DOWNLOAD_DIR ?= $(CURDIR)/build/downloads
# The demo installs packages without bytecode, so Python must be free to save it on first import.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
NATIVE := $(shell find native_loader examples tests web -name '*.cpp' -o -name '*.[ch]')
BUILD_FILES := CMakeLists.txt native_loader/CMakeLists.txt \
	$(wildcard formats/*.txt cmake/*.cmake cmake/*.in native_loader/src/*/*.inc)

PROGRESS := $(PYTHON) cmake/progress.py
PIP_INSTALL := $(BIN)/pip install --constraint constraints.txt
# Prints one list of a pyproject.toml, a requirement to a line. Takes the file and the list's name.
requirements = sed -n '/^$2 = \[$$/,/^]/s/^ *"\(.*\)",$$/\1/p' $1

.PHONY: install install-demo demo demo-t5 demo-whisper test test-stock test-real test-full-size test-install test-fairseq2 test-llama-cpp test-whisper-cpp test-ray test-web test-sanitize fuzz lint lint-web lint-workflows format bench clean

# Each compiles the runtime while pip installs the Python packages.
install:
	@$(MAKE) --silent --jobs 2 $(VENV)/.built $(VENV)/.packages

install-demo:
	@$(MAKE) --silent --jobs 2 $(VENV)/.demo-built build/demo/.fetched

# PyTorch needs a new setuptools, which must not be replaced while the build runs.
$(VENV)/.tools: pyproject.toml constraints.txt
	@test -x $(BIN)/pip || $(PROGRESS) "Making $(VENV)" $(PYTHON) -m venv $(VENV)
	@$(PROGRESS) "Installing the build tools" $(PIP_INSTALL) --no-compile scikit-build-core cmake ninja setuptools
	@touch $@

# Without MAKEFLAGS, Ninja takes its number of jobs from the number of cores, and not from make.
COMPILE := MAKEFLAGS= $(PROGRESS) "Compiling the runtime" $(PIP_INSTALL) --verbose --no-deps --no-build-isolation \
	--editable . --config-settings build-dir=build/editable --config-settings cmake.define.UNITY_WERROR=ON

$(VENV)/.built $(VENV)/.demo-built: $(VENV)/.tools $(filter native_loader/%,$(NATIVE)) $(BUILD_FILES)

$(VENV)/.built:
	@$(COMPILE) --config-settings cmake.define.UNITY_ALL_KERNELS=ON
	@touch $@ $(VENV)/.demo-built

# The demo needs only this CPU's kernels, but keeps those that `make install` has built.
$(VENV)/.demo-built:
	@$(COMPILE) --config-settings cmake.define.UNITY_ALL_KERNELS=$(if $(wildcard $(VENV)/.built),ON,OFF)
	@touch $@

$(VENV)/.packages: $(VENV)/.tools
	@{ $(call requirements,pyproject.toml,dependencies); $(call requirements,pyproject.toml,dev); } > $@.txt
	@$(PROGRESS) "Installing the Python packages and test tools" $(PIP_INSTALL) --requirement $@.txt
	@touch $@ $(VENV)/.demo-packages

$(VENV)/.demo-packages: $(VENV)/.tools
	@$(call requirements,lite/pyproject.toml,dependencies) > $@.txt
	@$(PROGRESS) "Installing PyTorch and the other Python packages" \
		$(PIP_INSTALL) --no-compile --requirement $@.txt torch tokenizers
	@$(PROGRESS) "Loading them for the first time" $(BIN)/python -c "import av, gguf, sentencepiece, torch"
	@touch $@

# The file exists only if the hub was within reach.
.PHONY: build/demo/.fetched
build/demo/.fetched: $(VENV)/.demo-packages
	@$(PROGRESS) "Fetching t5-small and whisper-tiny, if the hub is within reach" $(BIN)/python examples/fetch_models.py $@

demo: install-demo
	$(BIN)/convert-unity examples/unity_tiny -o build/demo/unity_tiny.ggml
	$(BIN)/quantize q8_0 build/demo/unity_tiny.ggml
	$(BIN)/unity-ggml verify build/demo/unity_tiny.q8_0.ggml --source examples/unity_tiny
	$(BIN)/unity-ggml translate build/demo/unity_tiny.q8_0.ggml "Three blue birds sing." --from eng --to fra
	$(BIN)/unity-ggml translate build/demo/unity_tiny.q8_0.ggml --audio tests/goldens/audio/s00_eng.wav --to deu
	@if test -e build/demo/.fetched; then $(MAKE) --no-print-directory --old-file install-demo demo-t5 demo-whisper; \
	else echo "The Hugging Face hub is out of reach, so only the tiny model ran, and not t5-small or whisper-tiny."; fi
	@echo 'The commands are in $(BIN). Run "make install" to add what the demo did not need.'

demo-t5: install-demo
	$(BIN)/convert-unity google-t5/t5-small -o build/demo/t5-small.gguf
	$(BIN)/quantize q8_0 build/demo/t5-small.gguf
	$(BIN)/unity-ggml verify build/demo/t5-small.q8_0.gguf --source google-t5/t5-small
	@cat examples/news.txt
	$(BIN)/unity-ggml translate build/demo/t5-small.q8_0.gguf --input examples/news.txt --to deu

demo-whisper: install-demo
	$(BIN)/convert-unity openai/whisper-tiny -o build/demo/whisper-tiny.gguf
	$(BIN)/quantize q8_0 build/demo/whisper-tiny.gguf
	$(BIN)/unity-ggml verify build/demo/whisper-tiny.q8_0.gguf --source openai/whisper-tiny
	$(BIN)/unity-ggml translate build/demo/whisper-tiny.q8_0.gguf --audio tests/goldens/audio/s04_eng.wav --format srt

test: install
	$(BIN)/pytest --numprocesses auto --dist loadfile

test-stock: install
	UNITY_KERNELS=ggml $(BIN)/pytest --numprocesses auto --dist loadfile tests/native tests/architectures tests/verify tests/speech

# Downloads published weights. Each worker may hold several copies of a model of 2 GB.
test-real: install
	$(BIN)/pip install --quiet --constraint constraints.txt onnx onnxruntime
	$(BIN)/pytest --numprocesses auto --maxprocesses 2 --dist worksteal -m real_weights

# Needs about 20 GB of disk.
test-full-size: install
	$(BIN)/pytest -m full_size

test-install: install
	$(BIN)/pip install --quiet patchelf
	$(BIN)/pytest -m install

# It is not on PyPI. Set this to a checkout, if GitHub is out of reach.
SEAMLESS_COMMUNICATION ?= git+https://github.com/facebookresearch/seamless_communication@90e2b57ac4d82fa2bfaa25caeffe39ceb8b2ebec

# fairseq2 pins an old PyTorch, so it gets an environment of its own, of about 5 GB.
test-fairseq2: install
	test -x build/fairseq2/bin/pip || $(PYTHON) -m venv build/fairseq2
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build/wheel . \
		--config-settings build-dir=build/editable
	build/fairseq2/bin/pip uninstall --quiet --yes unity-ggml
	build/fairseq2/bin/pip install --quiet --no-warn-conflicts "$$(ls -t build/wheel/*.whl | head -1)[fairseq2]" \
		fairseq2==0.2.1 torch==2.2.2 torchaudio==2.2.2 'numpy<2' scipy soundfile pytest
	build/fairseq2/bin/pip install --quiet --no-deps $(SEAMLESS_COMMUNICATION)
	build/fairseq2/bin/pytest -m fairseq2 tests/converter/test_fairseq2.py tests/converter/test_metas_speech.py

# pip builds it for this CPU, which takes some minutes.
$(VENV)/.llama-cpp: $(VENV)/.tools
	CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" $(BIN)/pip install --quiet llama-cpp-python==0.3.38
	touch $@

# conda-forge has its programs.
build/llama-cpp/bin/llama-quantize:
	micromamba create --quiet --yes --prefix $(abspath build/llama-cpp) -c conda-forge 'llama.cpp=*=cpu*'

test-llama-cpp: install $(VENV)/.llama-cpp build/llama-cpp/bin/llama-quantize
	$(BIN)/pytest -m llama_cpp

# The wheel has a fast build of the library, and conda-forge has the quantizer.
$(VENV)/.whisper-cpp: $(VENV)/.tools
	$(PIP_INSTALL) --quiet pywhispercpp
	micromamba create --quiet --yes --prefix $(abspath build/whisper-cpp) -c conda-forge whisper.cpp
	touch $@

test-whisper-cpp: install $(VENV)/.whisper-cpp
	$(BIN)/pytest -m whisper_cpp

test-web: install web-tests lint-web
	$(BIN)/pytest -m web

test-ray: install
	$(BIN)/pip install --quiet --constraint constraints.txt 'ray[data]>=2.61'
	UNITY_TEST_RAY=1 $(BIN)/pytest tests/jobs/test_ray.py

SANITIZED := build/sanitize/unity_ggml/_native
NATIVE_TESTS := tests/architectures/test_mpt.py tests/architectures/test_t5.py \
	tests/other_programs/test_gguf_py.py tests/other_programs/test_their_files.py \
	tests/speech/test_values.py tests/speech/test_commands.py \
	$(patsubst %,tests/formats/test_%.py,containers damage false_claims llama_cpp_t5 other_types pieces protocol whisper_file) \
	$(patsubst %,tests/native/test_%.py,generate integrity items kernels layers marks mpt_tokens search \
		transcribe translate_speech translate_text translation_goldens whole_text)
FUZZ_SECONDS ?= 1200
FUZZ_LOADERS ?= ggml gguf bin

# These two need clang and its runtime libraries.
$(SANITIZED): install
	CC=clang CXX=clang++ $(BIN)/cmake -S . -B build/sanitize -G Ninja -DUNITY_SANITIZE=ON \
		-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DCMAKE_C_FLAGS_RELEASE=-O1 -DCMAKE_INSTALL_LIBDIR=lib
	$(BIN)/cmake --build build/sanitize
	$(BIN)/cmake --install build/sanitize --prefix $@

# Python does not free everything before it exits, so leaks are left to the fuzzer.
test-sanitize: $(SANITIZED)
	LD_PRELOAD="$$(ldd $</lib/libunity.so | awk '/asan/ {print $$3}')" PYTHONPATH=$(abspath build/sanitize) \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		$(BIN)/pytest --numprocesses auto --dist loadfile --capture=sys $(NATIVE_TESTS)

fuzz: $(FUZZ_LOADERS:%=fuzz-%)
fuzz-%: $(SANITIZED)
	mkdir -p build/fuzz/$*
	$(BIN)/python -m tests.fuzz.seeds $* build/fuzz/$*
	build/sanitize/native_loader/unity_fuzz build/fuzz/$* -artifact_prefix=build/fuzz/$*- \
		-max_total_time=$(FUZZ_SECONDS) -timeout=20 -malloc_limit_mb=1024

# The static and WebAssembly builds leave out every part that they can.
LEFT_OUT := $(patsubst %,-DUNITY_%=OFF,QUANTIZER SPEAKING LANGUAGE_MODELS SCORING)

include cmake/devices.mk cmake/versions.mk cmake/web.mk

lint-web: export CONDA_PREFIX := $(abspath build/lint-web)
lint-web: export PATH := $(abspath build/lint-web)/bin:$(PATH)
lint-web:
	test -x build/lint-web/bin/tsc || \
		micromamba create --quiet --yes --prefix $(abspath build/lint-web) -c conda-forge biome=2.4 typescript=5.9
	build/lint-web/bin/biome check --error-on-warnings
	build/lint-web/bin/tsc --strict --noEmit --module nodenext --target es2022 tests/web/usage.mts

lint-workflows:
	test -x build/actionlint/bin/actionlint || \
		micromamba create --quiet --yes --prefix $(abspath build/actionlint) -c conda-forge actionlint
	build/actionlint/bin/actionlint

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

bench: install $(VENV)/.llama-cpp
	@$(PIP_INSTALL) --quiet ctranslate2 faster-whisper
	@$(BIN)/python -m benchmarks

clean:
	rm -rf build dist web/unity-* $(VENV)
