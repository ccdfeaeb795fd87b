# Each target sets up what it needs in .venv. Only Python 3.11 or later and a package index are required.

PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test lint reports benchmarks

demo: .venv/demo.stamp
	@$(BIN)/python tools/demo.py

test: .venv/dev.stamp
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reports: .venv/dev.stamp
	$(BIN)/python tools/reports.py $(ARGS)

benchmarks: .venv/dev.stamp
	$(BIN)/python benchmarks/all.py $(ARGS)

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "evalkit needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml | .venv/pyvenv.cfg
	@echo "Installing evalkit into .venv. The first time takes a few minutes."
	$(INSTALL) ".[datacenter]"
	@touch $@

.venv/dev.stamp: pyproject.toml | .venv/pyvenv.cfg
	@echo "Installing evalkit and its test tools into .venv. The first time takes a few minutes."
	$(INSTALL) ".[dev]"
	@touch $@ .venv/demo.stamp
