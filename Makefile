PYTHON ?= python3
BIN := .venv/bin
PYTEST_FLAGS ?= -n 2 --dist loadfile

.PHONY: install test lint demo

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.[all,dev]'
	touch $@

.venv/with-hf: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.[hf]'
	touch $@

install: .venv/with-dev

test: install
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

DEMO := $(BIN)/sate-gym eval --data generated:normal/test --limit 30 --config smolvlm-cpu
BASELINES := random never-move sweep oracle

demo: .venv/with-hf
	rm -rf runs/demo
	for policy in $(BASELINES); do $(DEMO) --policy $$policy --out runs/demo/$$policy > /dev/null || exit 1; done
	$(DEMO) --policy hf:HuggingFaceTB/SmolVLM-256M-Instruct --out runs/demo/smolvlm
	$(BIN)/sate-gym leaderboard runs/demo/*
	$(BIN)/sate-gym report runs/demo/smolvlm
