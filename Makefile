PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
MINIO := $(if $(shell command -v minio),,$(if $(CONDA),.tools/minio/bin/minio))
SOURCE_FOLDERS := $(shell find src/labelmend components pipelines -type d -not -name __pycache__)

.PHONY: demo test lint compile benchmark

demo: .venv/linked
	$(BIN)/labelmend demo --out demo

test: lint $(MINIO)
	PATH="$$PATH:$(CURDIR)/.tools/minio/bin" $(BIN)/pytest

lint: .venv/extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

compile: .venv/linked
	$(BIN)/python -m labelmend.pipelines pipelines/compiled

benchmark: .venv/extra-benchmarks
	$(BIN)/python benchmarks/run.py $(or $(DATA),$(error give the data folder: make benchmark DATA=FOLDER))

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

.tools/minio/bin/minio:
	$(CONDA) create --yes --quiet --prefix $(CURDIR)/.tools/minio \
		--override-channels --channel conda-forge minio-server=2025.01.20.14.49.07
