# Every target makes the environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check docs wheel

demo: .venv/base
	$(BIN)/discframe demo --out demo

test: .venv/test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

check: .venv/check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build/html

# Runs the demo from a wheel, outside the checkout.
wheel: .venv/check
	tmp=$$(mktemp -d) && trap 'rm -rf "$$tmp"' EXIT && \
	$(BIN)/python -m build --outdir "$$tmp" . >/dev/null && cd "$$tmp" && \
	"$(CURDIR)/$(BIN)/python" -m venv env && env/bin/pip install -q ./*.whl && \
	env/bin/discframe demo && test -s demo/report.html

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/test .venv/check .venv/docs: .venv/%: .venv/base
	$(BIN)/pip install -q -e '.[$*,cluster]'
	touch $@
