PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WITH_HELD_BACK := PYTHONPATH=$(abspath $(VENV)/held-back)

.PHONY: demo test test-latest test-held-back lint docs dev

demo: $(VENV)/installed
	@$(BIN)/lossfit demo --out demo.csv
	@echo
	$(BIN)/lossfit compare demo.csv --target spend --report demo.html

# Each worker takes a core, so more threads would only fight over them. Cached bytecode spares
# the tests' many new processes from compiling the libraries again.
PYTEST := OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q
HELD_BACK := tensorflow or lifelines

test: test-held-back test-latest

test-latest: dev
	$(PYTEST) --numprocesses logical --dist worksteal -k 'not ($(HELD_BACK))'

test-held-back: dev
	$(WITH_HELD_BACK) $(PYTEST) -k '$(HELD_BACK)'

# mypy reads the held-back NumPy: on the types of 2.6 it takes minutes, not seconds.
lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(WITH_HELD_BACK) $(BIN)/mypy
	$(BIN)/lint-imports

docs: dev
	$(BIN)/mkdocs build --strict

dev: $(VENV)/installed-dev $(VENV)/held-back

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	@touch $@ $(VENV)/installed

$(VENV)/held-back: pyproject.toml | $(BIN)/pip
	rm -rf $@
	$(BIN)/pip install --quiet --no-compile --no-warn-conflicts --group held-back --target $@
