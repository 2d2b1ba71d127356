PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
PHONES := .venv-phones
DEMO := examples/speech

.PHONY: demo test test-thorough test-lowest test-routes test-tools test-models test-phones lint survey generate audit audit-phones bench bench-phones fuzz vscode

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --upgrade pip
	$(PIP) --editable '.[torch,nnef,coreml,lsp,testing]' --group dev
	$(BIN)/python -m compileall -q remodeler
	touch $@

# A dependency group that only some targets need.
.venv/.group-%: $(READY)
	$(PIP) --group $*
	touch $@

# litert-torch cannot share an environment with the `lsp` extra.
$(PHONES)/.installed: pyproject.toml constraints-phones.txt
	$(PYTHON) -m venv $(PHONES)
	$(PHONES)/bin/pip install --quiet --constraint constraints-phones.txt --upgrade pip
	$(PHONES)/bin/pip install --quiet --constraint constraints-phones.txt --no-compile \
		--editable '.[litert,executorch,transformers]' --group phones
	touch $@

demo: $(READY)
	$(BIN)/remodeler init $(DEMO)/model.py:build -o build/demo/shapes.yaml
	$(BIN)/remodeler check $(DEMO)/shapes.yaml
	$(BIN)/remodeler inspect $(DEMO)/shapes.lock.json -c $(DEMO)/shapes.yaml --diff
	$(BIN)/remodeler build $(DEMO)

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

# The property tests, unseeded and with many more examples.
test-thorough: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 -m 'hypothesis and not models and not tools' --hypothesis-profile thorough

# The tests that lean on onnx and onnxruntime, at the lowest versions that pyproject.toml allows.
test-lowest: $(READY)
	$(BIN)/pip install --quiet --upgrade --no-deps --target build/lowest \
		$$(grep -oE '"onnx(runtime)?>=[0-9.]+"' pyproject.toml | tr -d '"' | tr '>' '=')
	PYTHONPATH=build/lowest OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile \
		tests/onnxgraph/file tests/onnxgraph/shapes tests/providers/onnx tests/appliers/onnx tests/search \
		tests/backends/test_onnx_from_torch.py

# The traps again, with torch.export tried first, as users get it, and the slower tests.
test-routes: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 -m routes

test-tools: $(READY)
	$(BIN)/pytest -q -m tools

test-models: .venv/.group-models
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile -m models

# Python compiles what the tests import, which is far less than what is installed.
test-phones: $(PHONES)/.installed
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(PHONES)/bin/pytest -q --numprocesses 2 \
		--dist worksteal -m phones tests/phones

lint: .venv/.group-models
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

survey: .venv/.group-models
	OMP_NUM_THREADS=1 $(BIN)/python -m scripts.survey

generate: $(READY)
	$(BIN)/python -m scripts.generate

# The table of docs/op-audit.md, and the forms of call that an export need not audit again.
audit: .venv/.group-models
	OMP_NUM_THREADS=1 $(BIN)/python -m scripts.audit_ops

audit-phones: $(PHONES)/.installed
	OMP_NUM_THREADS=1 $(PHONES)/bin/python -m scripts.audit_ops --target litert --target executorch

# One of benchmarks/, as in `make bench NAME=wrapper`.
bench: .venv/.group-models .venv/.group-bench
	$(BIN)/python -m benchmarks.$(NAME)

bench-phones: $(PHONES)/.installed
	OMP_NUM_THREADS=1 $(PHONES)/bin/python -m benchmarks.phones

fuzz: .venv/.group-fuzz
	mkdir -p build
	$(BIN)/python -m scripts.fuzz -max_total_time=120 -timeout=5 -artifact_prefix=build/

vscode:
	mkdir -p build
	cd editors/vscode && npm install --no-audit --no-fund --no-package-lock
	cd editors/vscode && npm run package -- --out ../../build/shape-remodeler.vsix
