PYTHON ?= python3
BIN := .venv/bin
EXTRAS := excel,onnx,postgres,sklearn,torch
PROTOS := $(shell find proto -name '*.proto')

.PHONY: demo test lint proto constraints

demo: .venv/runtime
	$(BIN)/suffice demo

test: lint
	$(BIN)/pytest -q -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Regenerate the wire code. A test fails when it and the .proto differ.
OUT ?= common
proto: .venv/dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m grpc_tools.protoc -I proto --python_out=$(OUT) \
		--grpc_python_out=$(OUT) --mypy_out=quiet:$(OUT) --mypy_grpc_out=quiet:$(OUT) $(PROTOS)

constraints:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q 'pip>=25.1'

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[$(EXTRAS)]' --group dev
	touch $@
