VENV ?= .venv
BIN = $(VENV)/bin
SIDE_BY_SIDE = --numprocesses 2 --dist loadfile
# A missing wheel is an immediate error, not a source build.
PIP_INSTALL = pip install --quiet --only-binary :all:

PYTHON_VERSION := $(shell cat .python-version)
PRINT_VERSION = -c 'import sys; print(*sys.version_info[:2], sep=".")'

# Runs every candidate on PATH, because a pyenv shim can exist, fail, and shadow one that works.
ifndef PYTHON
PYTHON := $(shell IFS=:; for name in python$(PYTHON_VERSION) python3; do for directory in $$PATH; do \
	if [ "$$("$$directory/$$name" $(PRINT_VERSION) 2>/dev/null)" = $(PYTHON_VERSION) ]; then \
		echo "'$$directory/$$name'"; exit; \
	fi; done; done)
endif

define PYTHON_NOT_FOUND
Python $(PYTHON_VERSION) was not found on PATH as python$(PYTHON_VERSION) or python3.
make installs only wheels, and orjson has none for a later Python. Do one of these:
  - Install it, e.g. with `uv python install $(PYTHON_VERSION)` or `pyenv install $(PYTHON_VERSION)`.
  - Give its path: `make PYTHON=/path/to/python$(PYTHON_VERSION)`.
  - On a later Python, install Rust and run `pip install .` in a virtual environment
endef

.PHONY: demo test test-postgres test-bounds lint benchmarks endurance openapi pins
.PHONY: check-python check-venv

demo: $(VENV)/.installed
	$(BIN)/coterie demo

test: $(VENV)/.with-test
	$(BIN)/python -m pytest $(SIDE_BY_SIDE)

# The same suites, on two API nodes and two job workers that share a PostgreSQL.
test-postgres: $(VENV)/.with-test
	COTERIE_TEST_POSTGRES=1 $(BIN)/python -m pytest $(SIDE_BY_SIDE) --postgres -m 'not embedded' \
		tests/api tests/service tests/storage

# Kernels do not check array indices by default. Here an index out of bounds raises IndexError.
test-bounds: $(VENV)/.with-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest $(SIDE_BY_SIDE) tests/core

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.with-benchmarks
	$(BIN)/python -m benchmarks

endurance: $(VENV)/.with-test
	$(BIN)/python -m benchmarks.endurance
	COTERIE_ENDURANCE=1 $(BIN)/python -m pytest tests/api/test_fuzzing.py

openapi: $(VENV)/.installed
	$(BIN)/coterie openapi > openapi.yaml

# Moves every pin to the newest release that pyproject.toml allows.
pins: check-python
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/$(PIP_INSTALL) '.[dask,postgres,test,lint,benchmarks]'
	build/pins/bin/pip list --format freeze --exclude coterie --exclude pip > constraints.txt

$(VENV)/.installed: pyproject.toml constraints.txt | check-venv
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/$(PIP_INSTALL) --constraint constraints.txt --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.installed
	$(BIN)/$(PIP_INSTALL) --constraint constraints.txt --editable '.[dask,postgres,$*]'
	touch $@

check-python:
	$(if $(PYTHON),,$(error $(PYTHON_NOT_FOUND)))
	@$(PYTHON) $(PRINT_VERSION) >/dev/null || { echo "PYTHON=$(PYTHON) failed to run." >&2; exit 1; }

check-venv: check-python
	@expected=$$($(PYTHON) $(PRINT_VERSION)); actual=$$($(BIN)/python $(PRINT_VERSION) 2>/dev/null); \
	if [ -e $(VENV)/pyvenv.cfg ] && [ "$$actual" != "$$expected" ]; then \
		echo "$(VENV) has Python $${actual:-that fails to run}, not $$expected." \
			"Delete $(VENV), or set VENV to another directory." >&2; \
		exit 1; \
	fi
