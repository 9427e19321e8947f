# Each target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test autodiff-test distribution-test lint generate docs pictures bench calibration nist install-test floor-test

demo: $(VENV)/.with-base
	$(BIN)/derive demo

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -n 2 --dist loadfile --ignore tests/autodiff

# Apart from `test`, since a plain install of PyTorch takes gigabytes.
autodiff-test: $(VENV)/.with-autodiff-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 tests/autodiff

distribution-test: $(VENV)/.with-test
	$(BIN)/python -m pytest tests/distribution/typed_laws.py
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.distribution.speed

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

nist: $(VENV)/.with-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.curves.nist

bench: $(VENV)/.with-bench
	$(BIN)/python -m tests.benchmarks $(JOBS)

install-test:
	PYTHON=$(PYTHON) bash .ci/installs

floor-test:
	PYTHON=$(PYTHON) bash .ci/floors

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
