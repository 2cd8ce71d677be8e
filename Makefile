PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q
# This is pyproject.toml's choice of tests, which another -m replaces.
USUAL := not browser and not install and not slow
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
POCL ?= build/pocl
ARM ?= build/arm
ON_ARM := tests/arm/emulate $(ARM)

.PHONY: lab test lint test-end-to-end test-driver test-gpu test-browser test-native test-old-llvm test-torch test-marking test-arm test-all bench

lab: $(VENV)/.lab
	$(BIN)/nbcuda lab

test: lint
	$(PYTEST) -n auto --maxprocesses 8 --dist loadfile -m '$(USUAL) and not end_to_end'

test-end-to-end: $(VENV)/.dev
	$(PYTEST) -n auto --maxprocesses 8 --dist loadfile -m '$(USUAL) and end_to_end'

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.native.lint

test-driver: $(VENV)/.dev
	$(BIN)/python -m tests.driver.build
	$(PYTEST) -n auto --maxprocesses 8 --dist loadfile --stand-in

test-gpu: $(VENV)/.dev
	$(BIN)/python -m tests.driver.build
	$(BIN)/python -m tests.gpu

test-browser: $(VENV)/.dev
	$(PYTEST) -m 'browser and not slow'

test-native: $(VENV)/.dev
	$(BIN)/python -m tests.native.sanitizers -q -n auto --maxprocesses 8 --dist loadfile \
		tests/engine tests/cuda tests/programs tests/tools

# Colab has the oldest llvmlite that nbcuda accepts.
test-old-llvm: $(VENV)/.dev build/llvmlite-0.44.0
	PYTHONPATH=build/llvmlite-0.44.0 $(PYTEST) -n 2 --dist loadfile \
		tests/tools/test_screening.py tests/tools/test_advice.py

test-torch: build/torch/.installed
	build/torch/bin/python -m pytest -q tests/kernels/test_torch.py tests/kernels/test_tensors.py
	build/torch/bin/python -m tests.driver.build
	build/torch/bin/python -m pytest -q --stand-in tests/kernels/test_torch.py

test-marking: build/nbgrader/.installed
	build/nbgrader/bin/python -m pytest -q -m 'slow or not slow' tests/course/test_marks.py

test-arm: $(VENV)/.dev $(ARM)/.prepared
	$(ON_ARM) python -m pip install --quiet --no-build-isolation --no-deps --force-reinstall .
	$(ON_ARM) nbcuda doctor
	$(ON_ARM) python tests/notebook/lesson.py notebooks '01-*'
	$(ON_ARM) python -m pytest -q tests/programs/test_editing.py
	HOST_PYTHON=$(abspath $(BIN))/python NBCUDA_NVCC=$(abspath $(ARM))/toolkit/bin/nvcc \
		$(ON_ARM) python -m pytest -q -p tests.arm.host_llvm @tests/arm/selection

test-all: test test-end-to-end test-driver test-browser test-native test-old-llvm test-torch test-marking
	$(PYTEST) -m slow --stand-in
	$(PYTEST) -m 'slow or install'

bench: $(VENV)/.bench $(POCL) build/f264f84 build/installed build/nbgrader/.installed
	OCL_ICD_VENDORS=$(POCL)/etc/OpenCL/vendors $(BIN)/python benchmarks/throughput.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/hopper.py
	$(BIN)/python benchmarks/latency.py
	$(BIN)/python benchmarks/queues.py
	$(BIN)/python benchmarks/sanitizer.py
	$(BIN)/python benchmarks/profiler.py
	$(BIN)/python benchmarks/debugger.py
	$(BIN)/python benchmarks/tuning.py
	$(BIN)/python benchmarks/lessons.py
	build/nbgrader/bin/python benchmarks/marking.py
	$(BIN)/python -m tests.driver.build && $(BIN)/python -m benchmarks.launches --stand-in
	$(BIN)/python -m benchmarks.published.accuracy
	$(BIN)/python -m benchmarks.published.accuracy --set-aside

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each extra of pyproject.toml has a stamp file, which says that it is installed.
$(VENV)/.lab $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

# PyTorch pins its own CUDA, and nbgrader changes JupyterLab, so each has an environment of its own.
build/%/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable . $* pytest hypothesis
	touch $@

$(ARM)/.prepared: tests/arm/prepare pyproject.toml
	tests/arm/prepare $(ARM)
	touch $@

build/f264f84:
	mkdir -p $@ && git archive f264f84 nbcuda | tar -x -C $@

build/llvmlite-%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --target $@ llvmlite==$*

build/installed: $(shell git ls-files nbcuda) | $(BIN)/python
	rm -rf $@ && $(BIN)/python -m pip install --quiet --no-deps --target $@ .

$(POCL):
	$(if $(CONDA),,$(error PoCL comes from conda-forge: install micromamba, mamba or conda))
	$(CONDA) create --yes --quiet --prefix $(abspath $@) --channel conda-forge pocl-cpu
