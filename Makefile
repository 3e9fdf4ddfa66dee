PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test test-full test-bounds lint bench generate lock

demo: $(VENV)/.demo
	$(BIN)/python -m examples.demo

test: $(VENV)/.test
	$(BIN)/python -m tests.warm
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto

# Needs the third-party data, R with mgcv, Chromium, Node, Java and h2load: see docs/architecture.md.
test-full: $(VENV)/.all
	$(BIN)/pytest -q -m "shared_data or system"

test-bounds:
	NUMBA_BOUNDSCHECK=1 $(MAKE) test

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf breaking --against tests/conformance/protos.binpb
	rm -rf build/generated && $(BIN)/python proto/generate.py build/generated
	diff -r -x __pycache__ build/generated rating_engine/generated

# Needs h2load. PARTS picks some of them, as in `make bench PARTS="scoring shapes"`.
bench: $(VENV)/.all
	$(BIN)/python -m benchmarks $(PARTS)

generate: $(VENV)/.all
	$(BIN)/python proto/generate.py

lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--group test --group lint --group bench --output-file requirements.lock pyproject.toml

$(VENV)/.pip:
	$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/.demo: pyproject.toml requirements.lock $(VENV)/.pip
	$(INSTALL) --editable '.[statsmodels]'
	touch $@

$(VENV)/.test: pyproject.toml requirements.lock $(VENV)/.pip
	$(INSTALL) --editable '.[report,statsmodels,glum,sklearn,pygam,interpret,lightgbm]' --group test
	touch $@

$(VENV)/.all: $(VENV)/.test
	$(INSTALL) --editable '.[spark]' --group lint --group bench
	touch $@
