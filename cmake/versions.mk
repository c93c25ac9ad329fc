# Tests the two ends of what pyproject.toml claims: the oldest Python with each package at its lower
# bound, and the newest Python with the newest packages. constraints.txt plays no part in either.

.PHONY: test-versions test-versions-oldest test-versions-newest versions-wheel

VERSIONS := build/versions
PYTHON_oldest := 3.10
PYTHON_newest := 3.14
# What the `>=` of each bound becomes.
BOUND_oldest := ==
BOUND_newest := >=
# The first runs, and the tests of the code that leans most on other packages.
VERSIONS_TESTS ?= tests/test_first_runs.py tests/media tests/jobs/test_tables.py tests/serve/test_sharing.py \
	tests/converter/test_download_checks.py

test-versions: test-versions-oldest test-versions-newest

# One wheel serves every Python. It is made anew each time, from what is already compiled.
versions-wheel: $(VENV)/.demo-built
	@rm -rf $(VERSIONS)/wheel
	@MAKEFLAGS= $(PROGRESS) "Making the wheel" $(BIN)/pip wheel --no-deps --no-build-isolation \
		--wheel-dir $(VERSIONS)/wheel ./lite --config-settings build-dir=$(abspath build/editable)

# This changes only when the bounds do, so that other changes keep the environment. PyTorch is left
# out, because PyPI's brings gigabytes of CUDA. `make test-fairseq2` runs PyTorch 2.2.
$(VERSIONS)/oldest.txt $(VERSIONS)/newest.txt: $(VERSIONS)/%.txt: pyproject.toml cmake/versions.mk
	@mkdir -p $(@D)
	@{ echo "# Python $(PYTHON_$*)"; $(call requirements,pyproject.toml,dependencies); \
		$(call requirements,pyproject.toml,serve); } | sed '/^torch>=/d; s/>=/$(BOUND_$*)/' > $@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

# A Python that this machine lacks comes from conda-forge.
$(VERSIONS)/oldest/.made $(VERSIONS)/newest/.made: $(VERSIONS)/%/.made: $(VERSIONS)/%.txt
	@python=python$(PYTHON_$*); conda=$(abspath $(VERSIONS))/python-$(PYTHON_$*); \
	if ! $$python -c "import ensurepip" 2> /dev/null; then \
		python=$$conda/bin/python; \
		test -x $$python || micromamba create --quiet --yes --prefix $$conda -c conda-forge python=$(PYTHON_$*); \
	fi; \
	$(PROGRESS) "Making $(@D)" $$python -m venv --clear $(@D)
	@touch $@

test-versions-oldest test-versions-newest: test-versions-%: $(VERSIONS)/%/.made versions-wheel
	@$(VERSIONS)/$*/bin/pip uninstall --quiet --yes unity-ggml-lite 2> /dev/null
	@$(PROGRESS) "Installing the $* packages" $(VERSIONS)/$*/bin/pip install --no-compile --upgrade \
		--upgrade-strategy eager --requirement $(VERSIONS)/$*.txt "$$(ls $(VERSIONS)/wheel/*.whl)[serve]" \
		pytest soundfile
	$(VERSIONS)/$*/bin/pytest -m 'not real_weights' $(VERSIONS_TESTS)
