INSTALLED := .venv/installed
# Looked up outside the clone, where pyenv does not insist on the version in .python-version.
PYTHON ?= $(or $(shell cd .. && python3 -c "import sys; print(sys.executable)"),python3)
VENV_PYTHON = $(shell cat $(INSTALLED))
# The R that set-up chose must be the one that runs.
unexport R_HOME

.PHONY: demo test test-long docs lint setup

demo: $(INSTALLED)
	$(VENV_PYTHON) examples/demo.py

# Each worker takes one core, so the linear algebra libraries must not start more threads.
# Workers that start far apart in the list compile different kernels.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(VENV_PYTHON) -m pytest \
	-n auto --maxprocesses 4 --dist worksteal

test: $(INSTALLED)
	$(PYTEST) -m "not long"

test-long: $(INSTALLED)
	$(PYTEST) -m long

# Any warning fails the build, so a broken link does.
docs: .venv/docs-installed
	rm -rf build/site build/jupyter_execute
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(VENV_PYTHON) -m sphinx --fail-on-warning --fresh-env \
		--quiet --jobs auto --conf-dir docs/site --doctree-dir build/doctrees . build/site
	@echo "Open build/site/index.html"

.venv/docs-installed: $(INSTALLED)
	$(VENV_PYTHON) -m pip install --quiet -e ".[docs]"
	touch $@

lint: $(INSTALLED)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml environment.yml scripts/set_up.py scripts/conda_forge.py
	"$(PYTHON)" scripts/set_up.py
