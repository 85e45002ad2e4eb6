# Each target sets up what it needs in $(VENV). For another Python: make test PYTHON=python3.13 VENV=.venv313
PYTHON ?= python3
VENV ?= .venv
NUMPY ?= numpy
JOBS ?= 2
OLDEST_NUMPY := $(shell sed -n 's/^ *"numpy>=\(.*\)",$$/numpy==\1/p' pyproject.toml)
# An editable install has no bytecode of its own, and without it every process would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: docs test matrix test-3.11 test-3.12 test-3.13 tools fuzz lint format demo bench wheel clean

test: $(VENV)/.dev $(BIN)/spirv-val
	$(BIN)/pytest --numprocesses $(JOBS) --dist worksteal $(ARGS)

# The tests on each Python, which must be on PATH. Each has an environment of its own, and one has the oldest NumPy.
matrix: test-3.11 test-3.12 test-3.13

test-3.12: NUMPY = $(OLDEST_NUMPY)
test-3.11 test-3.12 test-3.13: test-%:
	$(MAKE) test PYTHON=python$* VENV=$(VENV)$* NUMPY=$(NUMPY)

# What the tests of the report's page, of source maps and of line tables drive. Without it they skip, but not in CI.
tools: $(VENV)/.dev
	bash .ci/install-tools
	test -d $(VENV)/node_modules/source-map || npm install --silent --no-save --prefix $(VENV) source-map@0.7

ifeq ($(CI),true)
test: tools
endif

# make fuzz ARGS="--count 10000"; ARGS=--help lists the options.
fuzz: $(VENV)/.dev
	@$(BIN)/python -m tests.fuzz $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

demo: $(VENV)/.core
	@$(BIN)/python -m benchmarks.demo

# make bench ARGS="stencils kmeans --contenders clearwing,port"; ARGS=--help lists the options.
bench: $(VENV)/.dev
	@$(BIN)/python -m benchmarks $(ARGS)

# Builds the wheel, and uses it as a newcomer would: outside the checkout, without extras.
wheel: $(BIN)/uv
	UV=$(BIN)/uv PYTHON=$(BIN)/python bash .ci/try-wheel

clean:
	rm -rf $(VENV) dist site .mypy_cache .pytest_cache .ruff_cache .import_linter_cache .hypothesis

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# The kernel tests skip without it, except in CI.
$(BIN)/spirv-val: | $(BIN)/uv
	-bash scripts/install-spirv-val $(BIN)

$(VENV)/.core: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[dev]" "$(NUMPY)"
	@touch $@ $(VENV)/.core
