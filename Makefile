PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/has-core
	mkdir -p out
	$(BIN)/kdrender build scenes/parts/knot.ply -o out/knot.kdt
	$(BIN)/kdrender inspect out/knot.kdt
	$(BIN)/kdrender render out/knot.kdt -o out/knot.png
	@echo "The picture is out/knot.png"

test: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/kdrender warmup
	$(BIN)/pytest -n 2 --dist loadfile

bench: .venv/has-test .venv/has-bench
	PYTHONPATH=tests $(BIN)/python -m bench $(PARTS)

.venv/has-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.$(if $(filter-out core,$*),[$*])'
	touch $@
