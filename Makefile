PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
SERVERS := $(if $(CONDA),.tools/servers/installed)
WITH_SERVERS := PATH="$$PATH:$(CURDIR)/.tools/servers/bin"
TSC := $(if $(shell command -v npm),.tools/typescript/installed)
SOURCE_FOLDERS := $(shell find src/labelmend components pipelines -type d -not -name __pycache__)

.PHONY: demo test test-quick lint generate compile benchmark benchmark-real benchmark-classes benchmark-masks benchmark-select benchmark-review benchmark-curation benchmark-speed image-test

demo: .venv/linked
	$(BIN)/labelmend demo --out demo

# Tests run in one process for each core. Threads that spin while they wait would starve the others.
PYTEST := OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses logical --maxprocesses 8 --dist loadgroup

test: lint $(SERVERS)
	$(WITH_SERVERS) $(PYTEST)

# An empty model cache fails any test that needs the pretrained backbone and is not marked as slow.
test-quick: .venv/extra-dev
	HF_HUB_CACHE=build/no-models HF_HUB_OFFLINE=1 $(PYTEST) -m 'not slow'

image-test: .venv/extra-dev $(SERVERS)
	$(WITH_SERVERS) $(BIN)/pytest tests/image_check.py

lint: .venv/extra-dev $(TSC)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(if $(TSC),.tools/typescript/node_modules/.bin/tsc,@echo "There is no npm, so the front end's types are not checked."; test -z "$$CI")

generate: .venv/linked
	$(BIN)/python scripts/generate.py

compile: .venv/linked
	$(BIN)/python -m labelmend.pipelines pipelines/compiled

GIVEN_DATA = $(or $(DATA),$(error give the data folder: make $@ DATA=FOLDER))

benchmark: .venv/extra-benchmarks
	$(BIN)/python benchmarks/run.py $(GIVEN_DATA)

benchmark-real: .venv/linked
	$(BIN)/python benchmarks/real_errors.py $(GIVEN_DATA) build/cache

benchmark-classes: .venv/extra-benchmarks
	$(BIN)/python benchmarks/classes.py $(GIVEN_DATA) build/cache
	$(BIN)/python benchmarks/ablation.py $(GIVEN_DATA) build/cache
	$(BIN)/python benchmarks/label_errors.py $(GIVEN_DATA) build/cache

benchmark-masks: .venv/linked
	$(BIN)/python benchmarks/masks.py $(GIVEN_DATA) build/cache
	$(BIN)/python benchmarks/affinity.py

benchmark-select: .venv/extra-benchmarks
	$(BIN)/python benchmarks/selection.py $(GIVEN_DATA) build/cache

benchmark-review: .venv/extra-dev
	$(BIN)/python benchmarks/review.py $(GIVEN_DATA) build/cache
	$(BIN)/python benchmarks/review_speed.py

benchmark-curation: .venv/extra-benchmarks
	$(BIN)/python benchmarks/duplicates.py $(GIVEN_DATA)
	$(BIN)/python benchmarks/duplicates_scale.py
	$(BIN)/python benchmarks/outliers.py $(GIVEN_DATA) build/cache
	$(BIN)/python benchmarks/error_rates.py $(GIVEN_DATA) build/cache

benchmark-speed: .venv/extra-dev $(SERVERS)
	$(BIN)/python benchmarks/reruns.py $(GIVEN_DATA)
	$(WITH_SERVERS) $(BIN)/python benchmarks/feeding.py $(GIVEN_DATA)
	$(BIN)/python benchmarks/precision.py $(GIVEN_DATA) build/cache
	$(BIN)/python benchmarks/scale.py $(GIVEN_DATA) build/cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# A strict editable install is a tree of links, which mypy can follow. New files need new links.
EDITABLE := --config-settings editable_mode=strict --editable

.venv/linked: pyproject.toml constraints.txt $(SOURCE_FOLDERS) | $(BIN)/pip
	$(INSTALL) $(EDITABLE) .
	touch $@

.PRECIOUS: .venv/extra-%
.venv/extra-%: pyproject.toml constraints.txt $(SOURCE_FOLDERS) | $(BIN)/pip
	$(INSTALL) $(EDITABLE) '.[$*]'
	touch $@ .venv/linked

.tools/typescript/installed: Makefile
	npm install --silent --no-package-lock --prefix $(@D) typescript@7.1.2
	touch $@

.tools/servers/installed: tests/servers.txt
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/$(@D) \
		--override-channels --channel conda-forge --file $<
	touch $@
