PYTHON ?= python3
BIN := .venv/bin
PYTEST_FLAGS ?= -n 2 --dist loadfile
export UV_SYSTEM_CERTS ?= 1
# Packages are compiled when they are first imported. Were that not kept, every process would take twice as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install test test-lowest test-adapters test-vllm lint demo gpu-wheels gpu-check gpu-rehearsal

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

# For a GPU machine without a network: all that training needs, but for the large packages that come with such machines.
GPU_PYTHON ?= 3.12
GPU_ARCH ?= x86_64
GPU_HAS := torch torchvision numpy scipy pandas pyarrow pillow matplotlib
GPU_NEEDS_NO := tensorboard num2words hf-xet

gpu-wheels: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	rm -rf wheels && mkdir wheels
	printf '%s\n' $(GPU_HAS) $(GPU_NEEDS_NO) > wheels/left-out.txt
	$(BIN)/uv pip compile --quiet pyproject.toml --extra train --excludes wheels/left-out.txt --only-binary :all: \
	  --python-version $(GPU_PYTHON) --python-platform $(GPU_ARCH)-manylinux_2_28 --output-file wheels/requirements.txt
	$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: --python-version $(GPU_PYTHON) --dest wheels \
	  $(foreach tag,_2_28 _2_27 _2_24 _2_17 2014,--platform manylinux$(tag)_$(GPU_ARCH)) --requirement wheels/requirements.txt
	@du -sh wheels

CHECK_FLAGS ?= --out runs/gpu-check.json

# With those wheels it runs on the machine's own Python, whose packages it leaves as they are.
ifeq ($(wildcard wheels/*.whl),)
gpu-check: install
	$(BIN)/python -m train_grpo.check $(CHECK_FLAGS)
else
build/wheels: $(wildcard wheels/*.whl)
	rm -rf $@ $@.partial
	$(PYTHON) -m pip install --quiet --no-index --no-deps --no-compile --target $@.partial wheels/*.whl
	mv $@.partial $@

gpu-check: build/wheels
	HF_HUB_OFFLINE=1 PYTHONPATH=build/wheels:.:agents $(PYTHON) -m train_grpo.check $(CHECK_FLAGS)
endif

# The same on the CPU, in an environment like that machine's.
gpu-rehearsal: gpu-wheels
	$(BIN)/uv venv --quiet --clear --seed --python $(GPU_PYTHON) .venv/apart/gpu
	$(BIN)/uv pip install --quiet --python .venv/apart/gpu 'torch==2.11.*' 'transformers==5.17.*' $(GPU_HAS)
	$(MAKE) gpu-check PYTHON=.venv/apart/gpu/bin/python CHECK_FLAGS=--cpu

DEMO := $(BIN)/sate-gym eval --data generated:search/test --limit 20
BASELINES := random never-move sweep oracle

demo: .venv/with-hf
	rm -rf runs/demo
	for policy in $(BASELINES); do $(DEMO) --policy $$policy --out runs/demo/$$policy > /dev/null || exit 1; done
	$(DEMO) --policy seek:hf:HuggingFaceTB/SmolVLM-500M-Instruct --out runs/demo/seek
	$(BIN)/sate-gym leaderboard runs/demo/*
	$(BIN)/sate-gym report runs/demo/seek
