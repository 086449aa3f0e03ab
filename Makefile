PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
C_FILES := $(wildcard csrc/*/*.[ch] tests/*/*.c)
BUILD_INPUTS := $(wildcard csrc/*/*.[ch]) setup.py pyproject.toml
INCLUDES = $(shell $(BIN)/python -c "import numpy, sysconfig; \
	print('-isystem', numpy.get_include(), '-isystem', sysconfig.get_paths()['include'])")

PEERS := datafusion pylance vortex-data pygm deltalake pyiceberg[sql-sqlite] superintervals

FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= binsrc npy arrow feather parquet index_cache binlog_events binlog_values binlog_json
TOOLS := $(VENV)/with-test $(VENV)/with-fuzz
# The search kernels parse nothing, and take minutes to compile with the fuzzer's counters.
SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all \
	$(if $(findstring /search/,$@),,-fsanitize=fuzzer-no-link)
# Python itself is not instrumented, so atheris lends the sanitizers' and libFuzzer's runtime.
SANITIZED = PYTHONSAFEPATH=1 PYTHONPATH=$(CURDIR)/build/sanitized:$(CURDIR)/tests \
	PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:handle_sigbus=0:allocator_may_return_null=1 \
	LD_PRELOAD=$$($(BIN)/python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so

.PHONY: help all demo test lint docs sanitize fuzz sanitized bench clean

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

all: lint test ## Lint and test

demo: $(VENV)/built ## Write a file, look keys up, and time a large search beside NumPy
	$(BIN)/python -m benchmarks.demo

test: $(VENV)/built $(VENV)/with-test ## Run the tests
	$(BIN)/pytest -n auto $(TESTS)

lint: $(VENV)/built $(VENV)/with-lint ## Run ruff, import-linter, mypy, clang-format and clang-tidy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P 4 -I {} \
		$(BIN)/clang-tidy --quiet {} -- -std=c11 -D_GNU_SOURCE -Icsrc $(INCLUDES)

docs: $(VENV)/built $(VENV)/with-docs ## Build the manual in build/site
	$(BIN)/mkdocs build

build/sanitized/objects/%.o: csrc/%.c $(wildcard csrc/*/*.h)
	@mkdir -p $(@D)
	@clang -std=c11 -D_GNU_SOURCE -O1 -g1 -fPIC $(SANITIZERS) -Icsrc $(INCLUDES) -c $< -o $@

build/sanitized/_core.so: $(patsubst csrc/%.c,build/sanitized/objects/%.o,$(wildcard csrc/*/*.c))
	@clang -shared -pthread $^ -lm -o $@

# These need Python 3.14, as atheris has no build for a later one.
sanitized: $(TOOLS)
	$(MAKE) -j 4 build/sanitized/_core.so
	rm -rf build/sanitized/binsearch
	tar -c --exclude '*.so' binsearch | tar -x -C build/sanitized
	cp build/sanitized/_core.so build/sanitized/binsearch

sanitize: sanitized ## Run the tests of the C code, built by Clang with ASan and UBSan
	$(SANITIZED) $(BIN)/pytest -n auto --ignore tests/search/test_isas.py \
		--ignore tests/search/test_core_alone.py $(addprefix tests/,columns formats dataset search \
		table/test_classic.py table/test_open.py table/test_repeats.py table/test_joins.py storage/test_cache.py \
		building/test_write.py building/test_merge.py catalog/test_catalog_index.py binlog/test_binlog.py \
		binlog/test_binlog_relay.py binlog/test_binlog_export.py binlog/test_binlog_incident.py)

fuzz: sanitized ## Fuzz each parser for FUZZ_SECONDS under the sanitizers
	printf '%s\n' $(FUZZ_TARGETS) | $(SANITIZED) xargs -P 2 -I {} $(BIN)/python -m fuzz {} \
		build/fuzz -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1 $(FUZZ_FLAGS)
	clang -g1 -O1 $(SANITIZERS) -fsanitize=fuzzer -Icsrc tests/fuzz/json.c -lm -o build/fuzz/json \
		$(foreach part,base binlog formats os search,build/sanitized/objects/$(part)/*.o)
	cd build/fuzz && ./json binlog_json -max_total_time=$(FUZZ_SECONDS) -verbosity=0 $(FUZZ_FLAGS)

bench: $(VENV)/built $(VENV)/with-bench $(VENV)/with-peers ## Measure against the peers; ONLY=word picks groups
	$(BIN)/python -m benchmarks $(ONLY)

clean: ## Remove the environments and all that was built
	rm -rf .venv* build dist *.egg-info binsearch/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/with-%: pyproject.toml | $(VENV)/built
	$(BIN)/pip install --quiet -e '.[$*]'
	touch $@

# A peer that has no build for this Python is left out, and the benchmarks name it.
$(VENV)/with-peers: | $(VENV)/with-bench
	for peer in $(PEERS); do $(BIN)/pip install --quiet "$$peer" || true; done
	touch $@
