# Every target makes the environment that it needs. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# dbt and the lowest versions that pyproject.toml allows have an environment of their own.
LOWEST := $(VENV)-lowest
LOWEST_VERSIONS = $(shell sed -nE '/^dependencies = /,/^]/s/^ *"([a-z-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml)
LOWEST_TESTS := tests/engines/test_dbt.py tests/engines/test_dialects.py tests/test_conditions.py \
	tests/cli/test_help.py tests/engines/test_commands.py tests/engines/test_same_rules.py \
	tests/engines/test_audit_statements.py
TRINO := $(VENV)-trino
CONDA ?= micromamba
# Each statement takes Spark and Trino a good part of a second, so by default they skip variants.
ON_JAVA := 'engines$(if $(THOROUGH),, and not thorough)'

.PHONY: demo docs test test-engines test-spark test-trino test-other-engines test-lowest lint

demo: $(VENV)/.core
	$(BIN)/python examples/demo.py

# Strict: a broken link fails the build.
docs: $(VENV)/.docs
	$(BIN)/zensical build --clean --strict

test: $(VENV)/.test
	$(BIN)/pytest -n auto --dist worksteal

# With -j2 the parts run side by side.
test-engines: test-spark test-trino test-other-engines

# Needs Java 17.
test-spark: $(VENV)/.test-engines
	$(BIN)/pytest -m $(ON_JAVA) -k spark tests/engines

# Needs micromamba or conda, and openssl. With TRINO_WORKERS=2, the server is a cluster.
test-trino: $(VENV)/.test-engines $(TRINO)/.installed
	TRINO_HOME=$(abspath $(TRINO))/opt/trino-server $(BIN)/pytest -m $(ON_JAVA) -k trino tests/engines

# Needs PostgreSQL's server programs.
test-other-engines: $(VENV)/.test-engines
	$(BIN)/pytest -m engines -k 'not spark and not trino' tests/engines

test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -m 'not engines' -k 'not report' $(LOWEST_TESTS)

lint: $(VENV)/.test-engines $(VENV)/.lint docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict subdisc_sql cli
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(LOWEST)/.installed: pyproject.toml Makefile
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --editable . $(LOWEST_VERSIONS) \
		pytest 'dbt-core<1.12' dbt-duckdb
	touch $@

$(TRINO)/.installed:
	$(CONDA) create --yes --quiet --prefix $(abspath $(TRINO)) --channel conda-forge trino-server=434
	touch $@
