# Each target sets up what it needs in .venv. Only Python 3.11 or later and a package index are required.

PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
LOWEST := .venv-lowest/$(SCRIPTS)
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

PYTEST = -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

.PHONY: demo test test-lowest lint mirror pretrained scores reports benchmarks

demo: .venv/demo.stamp
	@$(BIN)/python tools/demo.py

# The tests start many processes. With PYTHONDONTWRITEBYTECODE set, each would compile evalkit anew.
test: .venv/dev.stamp
	@$(BIN)/python -m compileall -q evalkit
	$(BIN)/python $(PYTEST)

# The tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	$(LOWEST)/python -m pip install --quiet --disable-pip-version-check uv
	$(LOWEST)/uv pip install --quiet --python $(LOWEST)/python --compile-bytecode --resolution lowest-direct --editable ".[dev]"
	$(LOWEST)/python $(PYTEST)

# Downloads the public datasets, for the tests that need them.
mirror: .venv/dev.stamp
	EVALKIT_CACHE_DIR=.mirror $(BIN)/python -m evalkit fetch

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Learns the hybrid's shipped settings and parameters from the development datasets.
pretrained: .venv/dev.stamp
	$(BIN)/python tools/pretrain.py

# Fits the benchmark's contestants, or with ARGS="hybrid mlp" only those, and stores their scores.
scores: .venv/dev.stamp
	$(BIN)/python tools/scores.py $(ARGS)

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
