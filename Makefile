PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs postgres lowest

demo: .venv/installed
	mkdir -p demo
	$(BIN)/setwise example digits -o demo/digits.csv
	$(BIN)/setwise fit demo/digits.csv --set set_id --target target --weight ink --budget 15 \
		-o demo/digits.setwise --report demo/report.html
	$(BIN)/setwise predict demo/digits.setwise demo/digits.csv -o demo/predictions.csv

test: .venv/installed-dev postgres
	$(BIN)/python -m compileall -q src  # Many tests start a process.
	$(BIN)/pytest -q -n 2 --dist worksteal

# The tests of databases start a PostgreSQL server of their own.
postgres: | $(BIN)/python
	@ls .venv/postgres/bin/initdb >/dev/null 2>&1 || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 \
		|| command -v initdb >/dev/null \
		|| micromamba create -q -y -p "$(CURDIR)/.venv/postgres" -c conda-forge postgresql \
		|| (apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -q -y postgresql) \
		|| echo "PostgreSQL could not be installed, so its tests will be skipped."

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# Tests the declared lower bounds, outside CI. torch and the test tools are those of .venv.
LOWEST_TESTS ?= tests
lowest: .venv/installed-dev
	$(PYTHON) -m venv --clear .venv-lowest
	$(BIN)/python -c "import site; print(site.getsitepackages()[0])" > $$(echo .venv-lowest/lib/*/site-packages)/shared.pth
	sed '/^dev = /q' pyproject.toml | grep -v -e '^bench' -e '^requires' -e '"torch' | grep -o '"[^"]*>=[0-9.]*' \
		| tr -d '"' | sed 's/>=/==/' > .venv-lowest/lowest.txt
	.venv-lowest/bin/python -m pip install -q -r .venv-lowest/lowest.txt
	PYTHONPATH=src .venv-lowest/bin/python -m pytest -q $(LOWEST_TESTS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
