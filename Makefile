PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: serve test lint dev pin

serve: .venv/installed
	@$(BIN)/askless serve $(ARGS)

# Without cached bytecode, every process that a test starts compiles the sources again.
test: dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: .venv/installed-dev node_modules

pin:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate pyproject.toml --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed

# Only tests use these, and they skip where there is no Node.js.
node_modules: package.json
	if command -v npm >/dev/null; then \
		npm install --silent --no-package-lock --ignore-scripts && touch $@; \
	fi
