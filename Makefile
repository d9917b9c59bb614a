PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

.PHONY: quickstart check test test-slow test-live lint rehearse bench

quickstart: .venv/.base
	$(BIN)/envbuild create quickstart

check: lint
	$(PYTEST) -m 'not slow and not thorough'

test: .venv/.dev
	$(PYTEST)

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

test-live: .venv/.base
	@$(BIN)/python -m tests.support.live $(if $(CHANNELS),--channels "$(CHANNELS)")

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

rehearse: .venv/.base
	@$(BIN)/python -m tests.support.rehearsal build/rehearsal $(if $(SEED),--seed "$(SEED)")

bench: .venv/.dev
	.ci/tools micromamba pixi conda
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' || { \
	  echo "envbuild needs Python 3.10 or later, and $(PYTHON) is $$($(PYTHON) -V 2>&1)."; \
	  echo "Get one with 'dnf install python3.11', 'module load python' or 'uv python install',"; \
	  echo "then name it: make PYTHON=python3.11"; exit 1; }
	@$(PYTHON) -m venv .venv || { \
	  echo "On Debian and Ubuntu, 'apt install python3-venv' supplies what is missing."; exit 1; }
	@# The pip of an early 3.10 cannot make an editable install from pyproject.toml.
	$(BIN)/pip install --quiet 'pip>=22'

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.base
