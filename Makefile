# Each target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Two workers fill two cores, so more threads would only compete.
SUITE = OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --ignore tests/emit/autodiff

.PHONY: demo test test-slow autodiff-test lint generate docs pictures bench calibration install-test floor-test newest-test

demo: $(VENV)/.with-base
	$(BIN)/derive demo

test: $(VENV)/.with-test
	$(SUITE) --dist loadfile -m "not slow"

test-slow: $(VENV)/.with-test
	$(SUITE) -m slow

# Apart from `test`, since a plain install of PyTorch takes gigabytes.
autodiff-test: $(VENV)/.with-autodiff-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 tests/emit/autodiff

lint: $(VENV)/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(VENV)/.with-base
	$(BIN)/python -m derive.regenerate

docs: $(VENV)/.with-docs
	$(BIN)/mkdocs build --strict

pictures: $(VENV)/.with-test
	$(BIN)/python -m tests.manual $(PAGES)

calibration: $(VENV)/.with-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.calibration

bench: $(VENV)/.with-bench
	$(BIN)/python -m tests.benchmarks $(JOBS)

install-test:
	PYTHON=$(PYTHON) bash .ci/installs

newest-test:
	bash .ci/newest

floor-test:
	PYTHON=$(PYTHON) bash .ci/floors

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
