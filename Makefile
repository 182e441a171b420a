PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/demo-installed
	$(BIN)/sidemark demo

test: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[demo]'
	touch $@

.venv/test-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[cluster,deid,demo,dev,evaluate,postgres,train]'
	touch $@
