PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := $(CURDIR)/.venv/bin
PIP := "$(BIN)/python" -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
INSTALL := $(PIP) --editable
DEV := '.[dev,bedrock,documents,local,mcp,ray,student,syntax,tables,vertex]'
DEMO_NEEDS := $(if $(ANTHROPIC_API_KEY)$(OPENAI_API_KEY),core,local)

# Packages are installed uncompiled, so without bytecode every process would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest bench

demo: .venv/has-$(DEMO_NEEDS)
	@sh recipes/demo.sh "$(BIN)/orchestrator"

test: .venv/has-dev
	@$(MAKE) --no-print-directory -j2 lint pytest

lint: .venv/has-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-logo

pytest: .venv/has-dev
	"$(BIN)/pytest" -q -n auto --maxprocesses 4 --dist worksteal

bench: .venv/has-dev
	"$(BIN)/python" -m benchmarks.speed $(BENCH)

.venv/made:
	"$(PYTHON)" -m venv .venv
	@touch $@

.venv/has-core: pyproject.toml constraints.txt .venv/made
	$(INSTALL) .
	@touch $@

.venv/has-local: pyproject.toml constraints.txt .venv/made
	$(INSTALL) '.[local]'
	@touch $@

# uv takes a fifth of pip's time for these. It does not read pip's settings, so pip is tried if it fails.
.venv/has-dev: pyproject.toml constraints.txt .venv/made
	$(PIP) uv
	"$(BIN)/uv" pip install --quiet --python "$(BIN)/python" --constraint constraints.txt --editable $(DEV) || $(INSTALL) $(DEV)
	@touch $@
