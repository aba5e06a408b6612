PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

ifneq ($(wildcard ../shared/data),)
export CONTNET_DATA ?= $(abspath ../shared/data)
endif

# The editable install is a tree of links under build/, one for each source file. It is made
# again when the list of files changes or the tree is gone.
SOURCES := $(shell find core cli data models reproducers -name '*.py' -o -name '*.yaml' | sort)
LINKED := build/linked-$(firstword $(shell echo $(VENV) $(SOURCES) | cksum))
INSTALL := $(BIN)/python -m pip install --quiet --config-settings editable_mode=strict
# The pinned NumPy and SciPy have no wheels for Python 3.15 and later, which get the newest.
PINS = $(shell $(BIN)/python -c 'import sys; print("-c constraints.txt" * (sys.version_info < (3, 15)))')

.PHONY: help install reproduce check test test-slow lint format benchmark docs clean

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile

install: $(LINKED) ## create the virtual environment, with contnet in it

reproduce: $(LINKED) ## run every experiment and write results/ (flags go in ARGS)
	$(BIN)/contnet reproduce $(ARGS)

check: $(LINKED) ## recompute the results and compare them with the committed ones
	$(BIN)/contnet check $(ARGS)

test: $(LINKED) ## run the quick tests
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

test-slow: $(LINKED) ## run the slow tests: installs, cluster, fuzzing
	$(BIN)/pytest -n 2 -m slow $(ARGS)

benchmark: $(LINKED) ## measure speed, memory and accuracy beside scikit-learn (names go in ARGS)
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(LINKED) ## build the manual's site in build/site; a warning is an error
	rm -rf build/manual build/site
	mkdir -p build/manual
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site --doctree-dir build/manual/.parsed build/manual build/site
	@echo "Open build/site/index.html"

lint: $(LINKED) ## run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p contnet -p benchmarks
	$(BIN)/mypy docs/site

format: $(LINKED) ## format the code and apply ruff's safe fixes
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

clean: ## remove the environment and build products
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache .hypothesis

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"contnet needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(LINKED): $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	@rm -f build/linked-*
	$(INSTALL) $(PINS) --editable '.[dev]'
	@touch $@
