BIN := .venv/bin
# uv finds the interpreter that .python-version names, or downloads it. Without uv on PATH, it comes from PyPI.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: demo test

demo: .venv/base.stamp
	$(BIN)/python examples/demo.py demo

test: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

# Created from outside the repository, where pyenv would require the version in .python-version to be installed.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

.venv/base.stamp: pyproject.toml .venv/pyvenv.cfg
	$(UV) pip install --quiet --python .venv --editable .
	touch $@

.venv/dev.stamp: pyproject.toml .venv/pyvenv.cfg
	$(UV) pip install --quiet --python .venv --editable '.[cluster,dev,raw,train,web]'
	touch $@
