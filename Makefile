PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile
GENERIC := NUMBA_CPU_NAME=generic
AVX2 := NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt

.PHONY: demo test bench installs pictures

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
	$(BIN)/kdrender warmup -q & $(GENERIC) $(BIN)/kdrender warmup -q && wait $$!
	$(PYTEST)
	$(GENERIC) $(PYTEST) tests/test_traversal.py tests/test_studio.py tests/test_compatibility.py tests/test_aarch64.py
	if grep -qs avx2 /proc/cpuinfo; then $(AVX2) $(BIN)/pytest tests/test_traversal.py; fi

bench: .venv/has-test .venv/has-bench
	PYTHONPATH=tests $(BIN)/python -m bench $(PARTS)

pictures: .venv/has-test
	$(BIN)/python tests/manual.py

installs:
	$(PYTHON) tests/installs.py

.venv/has-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.$(if $(filter-out core,$*),[$*])'
	touch $@
