PYTHON ?= python3
BIN := .venv/bin
EXTRAS := dask,excel,onnx,postgres,sklearn,torch
PROTOS := $(shell find proto -name '*.proto')

.PHONY: bench faults rehearse demo test lint servers proto constraints

demo: .venv/runtime
	$(BIN)/suffice demo

test: lint servers
	$(BIN)/pytest -q -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests start a real PostgreSQL and a real browser. On Debian, install what is missing.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
MISSING = $(strip \
	$(if $(shell command -v initdb)$(wildcard /usr/lib/postgresql/*/bin/initdb),,postgresql) \
	$(if $(shell command -v chromedriver),,chromium chromium-driver))
servers:
	$(if $(MISSING),$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(MISSING),@:)

# The table of docs/speed.md: make bench DATA=DIR [CASES="study 2m"]
bench: .venv/dev servers
	$(BIN)/python -m benchmarks.speed --data $(or $(DATA),$(error set DATA=DIR)) $(CASES)

# The drills of docs/deploy.md. Their mounts, networks and processes end with these namespaces.
APART = $(SUDO) unshare --mount --pid --fork --mount-proc --kill-child
faults: .venv/dev servers
	$(APART) $(BIN)/python -u -m drills.endure --seed $(or $(SEED),0)

rehearse: .venv/dev servers
	drills/install.sh
	$(APART) $(BIN)/python -u -m drills.rehearse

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
