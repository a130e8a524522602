PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint docs

example: .venv/runtime
	$(BIN)/bitlens plates examples/car.jpg

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev node_modules/.bin/biome
	node_modules/.bin/biome ci --error-on-warnings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: .venv/dev
	$(BIN)/python -m docs.generate

node_modules/.bin/biome: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable '.[dev]'
	touch $@
