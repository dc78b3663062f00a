VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
HAS_VERSION := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null
VENV := .venv
BIN := $(VENV)/bin
PEERS := .tools/peers
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test test-all test-quick test-gpu test-peers lint constraints

install: $(VENV)/.installed

# An environment of another Python is made afresh.
$(VENV)/.installed: pyproject.toml constraints.txt .python-version
	@if $(BIN)/python $(HAS_VERSION); then :; \
	elif $(PYTHON) $(HAS_VERSION); then $(PYTHON) -m venv --clear $(VENV); \
	elif python3 $(HAS_VERSION); then python3 -m venv --clear $(VENV); \
	elif command -v uv >/dev/null; then uv venv --quiet --clear --seed --python $(VERSION) $(VENV); \
	else echo "roadsight needs Python $(VERSION): install python$(VERSION), or uv, with which make fetches it" >&2; exit 1; fi
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/roadsight demo

test: install
	$(PYTEST)

test-all: install
	$(PYTEST) -m ''

test-quick: install
	$(PYTEST) -m 'not slow and not exhaustive'

test-gpu: install
	ROADSIGHT_TEST_GPU=1 $(BIN)/pytest tests/gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The original YOLOv5 code is GPL, so it lives in an environment of its own, which borrows only torch from ours.
$(PEERS)/.installed: tests/peers/requirements.txt .python-version | install
	$(BIN)/python -m venv --clear $(PEERS)
	$(BIN)/python -c 'import site; print(site.getsitepackages()[0])' \
		> "$$($(PEERS)/bin/python -c 'import site; print(site.getsitepackages()[0])')/shared.pth"
	$(PEERS)/bin/python -m pip install --quiet --no-deps --requirement $<
	touch $@

test-peers: $(PEERS)/.installed
	ROADSIGHT_PEER_PYTHON=$(CURDIR)/$(PEERS)/bin/python $(BIN)/pytest tests/models/test_import.py

# Pins what is installed, less the CUDA libraries, which differ by platform and which torch pins itself.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | grep -Eiv '^(nvidia-|cuda-|triton=)' > constraints.txt
