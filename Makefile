PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/mtcnn-data demo demo
	cd demo && ../$(BIN)/mtcnn-data build --size 12 --workers 16
	cd demo && ../$(BIN)/mtcnn-data preview manifests/crops-12

test: install
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
