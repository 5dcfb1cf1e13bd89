INSTALLED := .venv/installed

.PHONY: demo test lint setup

demo: $(INSTALLED)
	.venv/bin/python examples/demo.py

# Each worker takes one core, so the linear algebra libraries must not start more threads.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/python -m pytest -n auto --maxprocesses 4

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml scripts/setup.sh
	sh scripts/setup.sh
	touch $@
