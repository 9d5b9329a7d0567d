# `make` creates .venv and builds the library in place. Every other target does that first.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BAZEL ?= bazel
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CXX_FILES = $(shell find tf_ops tests -name '*.h' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

# Most of the tests' time goes into tracing, on one core. Each worker loads its own TensorFlow.
PYTEST = $(BIN)/python -m pytest -n $(JOBS) --maxprocesses 4 --dist worksteal

export TF_CPP_MIN_LOG_LEVEL ?= 2

.PHONY: library demo test test-slow test-spark bench sanitize sanitize-quick fuzz stress bazel wheel docs lint format clean
.PHONY: gpu-glue-check gpu-check jax-check
.NOTPARALLEL:

library: $(VENV)/.ready
	@$(MAKE) --no-print-directory -j$(JOBS) -f tf_ops/library.mk PYTHON=$(BIN)/python

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group dev
	echo "$(CURDIR)/python" > "$$($(BIN)/python -c \
	  "import sysconfig; print(sysconfig.get_path('purelib'))")/tf_graft.pth"
	printf '#!%s\nfrom graft_trees.commands.main import main\nraise SystemExit(main())\n' \
	  "$(abspath $(BIN))/python" > $(BIN)/tf-graft
	chmod +x $(BIN)/tf-graft
	touch $@

demo: library
	$(BIN)/python examples/quickstart.py

test: library
	$(PYTEST) -m "not slow and not spark"

test-slow: library
	$(PYTEST) -m slow

test-spark: library
	@command -v java > /dev/null || { echo "Spark needs Java 17 or later: apt install" \
	  "default-jre-headless, or micromamba install --channel conda-forge openjdk=17"; exit 1; }
	$(BIN)/python -m pip install --quiet --group spark
	$(BIN)/python -m pytest -m spark tests/spark

bench: library
	$(BIN)/python benchmarks/run.py $(SUITES)

NATIVE = $(MAKE) --no-print-directory -j$(JOBS) -f tests/native/native.mk

sanitize-quick: $(VENV)/.ready
	@$(NATIVE) build/native/address/runner
	$(BIN)/python tests/native/check.py build/native/address/runner

sanitize: $(VENV)/.ready
	@$(NATIVE) build/native/address/runner
	@$(NATIVE) build/native/thread/runner
	$(BIN)/python tests/native/check.py build/native/address/runner --cases 400
	setarch -R $(BIN)/python tests/native/check.py build/native/thread/runner --cases 100

fuzz: library
	$(BIN)/python -m pip install --quiet --group fuzz
	@$(MAKE) --no-print-directory -j$(JOBS) -O -f tests/fuzz/fuzz.mk PYTHON=$(BIN)/python

stress: library
	$(BIN)/python -m pytest tests/stress.py

gpu-glue-check: $(VENV)/.ready
	@$(NATIVE) build/native/address/runner
	@$(MAKE) --no-print-directory -j$(JOBS) -f tests/native/glue/glue.mk PYTHON=$(BIN)/python \
	  build/native/glue/runner
	$(BIN)/python tests/native/check.py build/native/glue/runner --cases 20
	$(BIN)/python tests/native/count_steps.py build/native/glue/runner
	@$(NATIVE) build/native/loops/runner
	$(BIN)/python tests/native/count_loops.py build/native/loops/runner

# These two use $(PYTHON), not .venv. It needs JAX, and for the first PyTorch too.
gpu-check:
	@$(NATIVE) PYTHON=$(PYTHON) build/native/gpu/runner build/native/gpu/handlers.so
	$(PYTHON) tests/native/jax_check.py build/native/gpu CUDA
	$(PYTHON) tests/native/gpu_check.py build/native/gpu/runner

jax-check:
	@$(NATIVE) PYTHON=$(PYTHON) build/native/plain/runner build/native/plain/handlers.so
	$(PYTHON) tests/native/jax_check.py build/native/plain cpu

# Tests a copy of the package, so that the library which `make` built stays in place.
bazel: $(VENV)/.ready
	$(BAZEL) build --repo_env=PYTHON="$(abspath $(BIN))/python" //:library
	rm -rf build/bazel && mkdir -p build/bazel && cp -r python/tf_graft build/bazel
	rm -f build/bazel/tf_graft/*.so && cp bazel-bin/libtf_graft_tf*.so build/bazel/tf_graft
	PYTHONPATH="$(CURDIR)/build/bazel" $(PYTEST) tests/ops

wheel: $(VENV)/.ready
	PATH="$(abspath $(BIN)):$$PATH" tools/manylinux_wheel.sh

docs: library
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site
	@echo '<meta http-equiv="refresh" content="0; url=README.html">' > build/site/index.html

lint: $(VENV)/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: $(VENV)/.ready
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	@$(BIN)/clang-format -i $(CXX_FILES)

clean:
	rm -rf build dist python/*.egg-info python/tf_graft/*.so
