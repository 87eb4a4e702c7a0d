PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile
GENERIC := NUMBA_CPU_NAME=generic
AVX2 := NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt
DRIVER := out/driver
CUDA_HOME ?= /usr/local/cuda
BLENDER ?= out/blender

.PHONY: demo test other-cpus bench compare stand-in gpu-check installs windows pictures references

demo: .venv/has-core
	mkdir -p out
	$(BIN)/kdrender build scenes/parts/knot.ply -o out/knot.kdt
	$(BIN)/kdrender inspect out/knot.kdt
	$(BIN)/kdrender render out/knot.kdt -o out/knot.png
	@echo "The picture is out/knot.png"

# The tests start hundreds of processes, which the bytecode makes quicker. A CPU without AVX-512 has already run the code
# for AVX2 in the first pass.
test: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy & $(BIN)/python -m compileall -q kdrender && wait $$!
	$(BIN)/kdrender warmup -q
	$(PYTEST)
	$(GENERIC) $(PYTEST) -m "not gpu" tests/tree/test_traversal.py
	if grep -qs avx512 /proc/cpuinfo; then $(AVX2) $(PYTEST) -m "not gpu" tests/tree/test_traversal.py; fi

# All the kernels, for CPUs other than this one. Compiling them twice more would not fit in the tests' time.
other-cpus: .venv/has-test
	$(GENERIC) $(BIN)/kdrender warmup -q
	$(GENERIC) $(PYTEST) -m "not gpu" tests/lanes/test_aarch64.py tests/tree tests/studio tests/contract/test_compatibility.py

# PARTS="rays light" runs only those parts. AGAINST=COMMIT races this tree against a commit, which needs no peer.
bench: .venv/has-test $(if $(AGAINST),,.venv/has-bench)
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(PARTS) $(if $(AGAINST),--against '$(AGAINST)')

# MODELS=FOLDER is read by kdrender and by Blender, and what differs is listed in out/compare. Blender needs Python 3.11.
compare: .venv/has-test $(BLENDER)/has-readers
	PYTHONPATH=tests $(BIN)/python -m compare '$(or $(MODELS),$(error give MODELS=FOLDER))' --blender $(BLENDER) $(OPTIONS)

$(BLENDER)/has-readers: tests/compare/requirements.txt
	test -d $(BLENDER) || $(PYTHON) -m venv $(BLENDER)
	$(BLENDER)/bin/pip install --quiet --requirement $<
	touch $@

stand-in: $(DRIVER)/libcuda.so.1

$(DRIVER)/libcuda.so.1: $(wildcard tests/driver/*.*)
	rm -rf $(DRIVER)/kernels
	mkdir -p $(DRIVER)/kernels
	cc -O2 -shared -fPIC -pthread -Wl,-soname,libcuda.so.1 -I$(CUDA_HOME)/include tests/driver/libcuda.c -ldl -o $@ \
		-DSELF='"$(CURDIR)/$@"' -DKERNELS='"$(CURDIR)/$(DRIVER)/kernels"' \
		-DTRANSLATE="\"'$$(command -v $(PYTHON))' -I '$(CURDIR)/tests/driver/translate.py'\""

gpu-check: .venv/has-test
	PYTHONPATH=tests $(BIN)/python -m benchmarks.gpu $(PARTS)

pictures: .venv/has-test
	$(BIN)/python tests/manual.py

# The stored images that tests compare against.
references: .venv/has-test .venv/has-bench
	PYTHONPATH=tests $(BIN)/python -m references.by_mitsuba
	PYTHONPATH=tests $(BIN)/python -m references.by_many_samples

installs:
	$(PYTHON) tests/installs.py

windows:
	$(PYTHON) tests/windows.py

.venv/has-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.$(if $(filter-out core,$*),[$*])'
	touch $@
