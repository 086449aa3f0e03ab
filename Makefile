PYTHON ?= python3
# NumPy 2.5, the benchmarks' baseline, needs Python 3.12 or later.
BENCH_PYTHON ?= $(shell for python in $(PYTHON) python3.15 python3.14 python3.13 python3.12 \
	"$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.1[2-9]*/bin/python; do \
	"$$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null \
	&& echo "$$python" && break; done)
BIN := .venv/bin
C_FILES := $(wildcard csrc/*/*.[ch] tests/c/*.c)
BUILD_INPUTS := $(wildcard csrc/*/*.[ch]) setup.py pyproject.toml
INCLUDES = $(shell $(BIN)/python -c "import numpy, sysconfig; \
	print('-isystem', numpy.get_include(), '-isystem', sysconfig.get_paths()['include'])")

.PHONY: help all demo test lint bench clean

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

all: lint test ## Lint and test

demo: .venv/built ## Write a file, look keys up, and time a large search beside NumPy
	$(BIN)/python -m benchmarks.demo

test: .venv/built .venv/with-test ## Run the tests
	$(BIN)/pytest -n auto $(TESTS)

lint: .venv/built .venv/with-lint ## Run ruff, mypy, clang-format and clang-tidy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P 4 -I {} \
		$(BIN)/clang-tidy --quiet {} -- -std=c11 -D_GNU_SOURCE -Icsrc $(INCLUDES)

bench: .venv-bench/built ## Measure against the peers; ONLY=word picks groups
	.venv-bench/bin/python -m benchmarks $(ONLY)

clean: ## Remove the environments and all that was built
	rm -rf .venv .venv-bench build dist *.egg-info binsearch/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/built: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/with-%: pyproject.toml | .venv/built
	$(BIN)/pip install --quiet -e '.[$*]'
	touch $@

.venv-bench/built: $(BUILD_INPUTS)
	@test -n "$(BENCH_PYTHON)" || { echo "Set BENCH_PYTHON to Python 3.12 or later"; exit 1; }
	$(BENCH_PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet -e '.[bench]'
	touch $@
