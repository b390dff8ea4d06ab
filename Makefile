PYTHON ?= python3
BIN := .venv/bin
PYTEST_FLAGS ?= -n 2 --dist loadfile
export UV_SYSTEM_CERTS ?= 1

.PHONY: install test test-lowest test-adapters test-vllm lint demo

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -e '.[all,dev]'
	touch $@

.venv/with-hf: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.[hf]'
	touch $@

install: .venv/with-dev

test: install
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

# $(call apart,NAME,WHAT TO INSTALL,TESTS) runs tests in an environment of their own.
define apart
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/apart/$(1)
	$(BIN)/uv pip install --quiet --python .venv/apart/$(1) $(2)
	$(BIN)/uv pip install --quiet --python .venv/apart/$(1) pytest pytest-timeout hypothesis
	.venv/apart/$(1)/bin/python -m pytest --quiet $(3)
endef

# The oldest versions that the base and api installs allow.
test-lowest: install
	$(call apart,lowest,--resolution lowest-direct -e '.[api]',tests/test_base_install.py tests/sate_agents/test_chat_env.py)

# Inspect and verifiers each want other versions than the rest. docs/design.md has the command for verl.
test-adapters: install
	$(call apart,inspect,-e '.[inspect]',tests/sate_agents/adapters/test_inspect.py)
	$(call apart,verifiers,-e '.[verifiers]',tests/sate_agents/adapters/test_verifiers.py)

# Training through a real vLLM server on the CPU. It takes too long for CI.
.venv/apart/vllm/complete: | .venv/with-dev
	UV=$(BIN)/uv PYTHON=$(BIN)/python tests/install_vllm.sh .venv/apart/vllm

test-vllm: install .venv/apart/vllm/complete
	SATE_GYM_TEST_VLLM=$(CURDIR)/.venv/apart/vllm/bin/vllm $(BIN)/python -m pytest -s tests/train_grpo/sampling/test_vllm.py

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
