PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/handrail demo

test: .venv/.installed-dev
	$(BIN)/pytest -n auto -q

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev .tools/litellm/bin/litellm .tools/portkey/package.json
	$(BIN)/python -m benchmarks $(ONLY) $(if $(CORPUS),--corpus "$(CORPUS)")

.tools/litellm/bin/litellm:
	$(PYTHON) -m venv .tools/litellm
	.tools/litellm/bin/pip install -q "litellm[proxy]==1.108.22"

.tools/portkey/package.json:
	npm install --ignore-scripts --no-audit --no-fund --prefix .tools/portkey @portkey-ai/gateway@1.15.2

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ .venv/.installed
