PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST ?= .venv-oldest
EXTRAS := report,statsmodels,glum,sklearn,pygam,interpret,lightgbm,xgboost,catboost
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock
OLDEST_TESTS ?= $(addprefix tests/,exporter scoring conformance plan batch cli client platforms server/test_grpc.py)
WITH_MLFLOW := $(OLDEST)/bin/python -m pip install --quiet --dry-run '.[$(EXTRAS)]' 'mlflow>=3,<4'
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --group test
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test test-full test-bounds test-oldest test-mlflow lint bench generate lock

demo: $(VENV)/.demo
	$(BIN)/python -m examples.demo

test: $(VENV)/.test
	$(BIN)/python -m tests.warm
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto

# Needs the third-party data, R and its packages, Chromium, Node, Java and h2load: see docs/architecture.md.
test-full: $(VENV)/.all
	$(BIN)/pytest -q -m "shared_data or system"

test-bounds:
	NUMBA_BOUNDSCHECK=1 $(MAKE) test

# Exporting and scoring again, with every library at its floor.
test-oldest: export NUMBA_CACHE_DIR := $(abspath $(OLDEST))/numba
test-oldest: $(OLDEST)/.test
	$(OLDEST)/bin/python -m tests.warm
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(OLDEST)/bin/pytest -q -n auto $(OLDEST_TESTS)

# MLflow caps many libraries. It must resolve beside the oldest stack, and beside whatever pip would choose today.
test-mlflow: $(OLDEST)/.test
	grep -E '^(numpy|scipy|pandas|pyarrow|statsmodels|scikit-learn|glum)==' requirements-oldest.lock > $(OLDEST)/stack.txt
	$(WITH_MLFLOW) --constraint $(OLDEST)/stack.txt
	$(WITH_MLFLOW) --ignore-installed

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf breaking --against tests/conformance/protos.binpb
	rm -rf build/generated && $(BIN)/python proto/generate.py build/generated
	diff -r -x __pycache__ build/generated rating_engine/generated

# Needs h2load and gcc. PARTS picks some of them, as in `make bench PARTS="scoring shapes"`.
bench: $(VENV)/.all
	$(BIN)/python -m benchmarks $(PARTS)

generate: $(VENV)/.all
	$(BIN)/python proto/generate.py

lock:
	$(LOCK) --all-extras --group lint --group connect --group bench --output-file requirements.lock
	$(LOCK) --extra $(EXTRAS) --group oldest --resolution lowest-direct --output-file requirements-oldest.lock

$(VENV)/.pip $(OLDEST)/.pip: %/.pip:
	$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/.demo: pyproject.toml requirements.lock $(VENV)/.pip
	$(INSTALL) --editable '.[statsmodels]'
	touch $@

$(VENV)/.test: pyproject.toml requirements.lock $(VENV)/.pip
	$(INSTALL) --editable '.[$(EXTRAS)]' --group test
	touch $@

$(VENV)/.all: $(VENV)/.test
	$(INSTALL) --editable '.[spark]' --group lint --group connect --group bench
	touch $@

# The floors have wheels for Python 3.11 and 3.12 only.
$(OLDEST)/.test: pyproject.toml requirements-oldest.lock $(OLDEST)/.pip
	$(OLDEST)/bin/python -m pip install --quiet --constraint requirements-oldest.lock --editable '.[$(EXTRAS)]' --group test
	touch $@
