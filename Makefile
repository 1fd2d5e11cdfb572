# Every target sets itself up in .venv. Pass options with ARGS, as in: make demo ARGS="--set train.rounds=5"
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup demo test lint docs poc bench gpu-check jobs

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-cache-dir --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/fedmolar demo $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: setup
	$(BIN)/mkdocs build $(ARGS)

poc: setup
	$(BIN)/fedmolar poc $(ARGS)

# Flower pins other versions of libraries that fedmolar uses, so it gets a folder of its own.
.venv-flower: | setup
	$(BIN)/pip install --quiet --target $@ "flwr[simulation]"

bench: setup .venv-flower
	$(BIN)/python benchmarks/speed/compare.py $(ARGS)

gpu-check: setup
	$(BIN)/python benchmarks/speed/gpu_check.py $(ARGS)

# Writes the committed job folders again, which a test compares with the command's.
jobs: setup
	rm -rf jobs
	$(BIN)/fedmolar jobs --config demo --out jobs
