PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
SERVICES := .services
CONDA := micromamba create --quiet --yes --override-channels --channel conda-forge
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint test-services fuzz mutate bench vsix

demo: $(VENV)/.touba
	@sh examples/customer_notes/demo.sh

test: $(VENV)/.dev
	pytest --quiet --numprocesses auto

lint: $(VENV)/.dev
	ruff check .
	ruff format --check .
	mypy
	lint-imports
	toubac fmt --check examples

# Needs micromamba, npm and Chromium on PATH. The tests start and stop each server, on loopback.
test-services: $(VENV)/.services $(addprefix $(SERVICES)/.,conda bubblewrap code-server node git-server)
	PATH="$(CURDIR)/$(SERVICES)/bubblewrap/bin:$$PATH" pytest --quiet -m services

vsix:
	cd editors/vscode && npm ci --no-audit --no-fund && npm run package

CASES ?= 100000
fuzz: $(VENV)/.dev
	TOUBA_FUZZ_CASES=$(CASES) pytest --quiet --numprocesses auto tests/fuzz tests/air tests/audit

mutate: $(VENV)/.dev
	python -m tests.fuzz.mutate

# The peers get an environment of their own, and are measured beside us in one run.
# AgentDojo needs older releases of the same libraries, so it gets another.
BENCH := .bench/$(if $(filter injection,$(ONLY)),injection,peers)
bench: $(BENCH)/.installed
	$(BENCH)/bin/pip install --quiet --disable-pip-version-check --no-deps --force-reinstall .
	PATH="$(CURDIR)/$(BENCH)/bin:$(CURDIR)/$(SERVICES)/bubblewrap/bin:$$PATH" \
		python tests/benchmarks/run.py $(ONLY)

.bench/peers/.installed: pyproject.toml tests/benchmarks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet ".[dev]" --requirement tests/benchmarks/requirements.txt
	@touch $@

.bench/injection/.installed: pyproject.toml tests/benchmarks/injection_suites/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet . --requirement tests/benchmarks/injection_suites/requirements.txt
	@touch $@

$(VENV)/.touba: pyproject.toml .ci/constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --constraint .ci/constraints.txt --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.touba
	$(PIP) install --constraint .ci/constraints.txt --editable ".[dev]"
	@touch $@

$(VENV)/.services: $(VENV)/.dev
	$(PIP) install --constraint .ci/constraints.txt --editable ".[services]"
	@touch $@

$(SERVICES)/.conda:
	$(CONDA) --prefix $(CURDIR)/$(SERVICES)/conda postgresql pgvector temporalio-cli "llama.cpp=*=cpu*"
	@touch $@

$(SERVICES)/.bubblewrap:
	$(CONDA) --prefix $(CURDIR)/$(SERVICES)/bubblewrap bubblewrap
	@touch $@

$(SERVICES)/.code-server:
	$(CONDA) --prefix $(CURDIR)/$(SERVICES)/code-server code-server
	@touch $@

$(SERVICES)/.node:
	npm install --no-audit --no-fund --prefix $(SERVICES)/node \
		@modelcontextprotocol/server-memory@2026.8.31 \
		@modelcontextprotocol/server-filesystem@2026.8.31 \
		@notionhq/notion-mcp-server@2.5.2
	@touch $@

$(SERVICES)/.git-server:
	$(PYTHON) -m venv $(SERVICES)/git-server
	$(SERVICES)/git-server/bin/pip install --quiet --disable-pip-version-check mcp-server-git==2026.10.19
	@touch $@
