# Each target builds the environment that it needs. PYTHON must be 3.11, for the pinned versions.
PYTHON ?= $(shell tools/find-python 3.11)
BIN := .venv/bin
LEGACY := .venv-tf2.8/ready .venv-tf2.1/ready .venv-torch2.1/ready
SCORE := $(BIN)/python score/cases.py --suture $(BIN)/suture \
	--env tf2.8=.venv-tf2.8/bin/python --env tf2.1=.venv-tf2.1/bin/python
export TF_CPP_MIN_LOG_LEVEL ?= 3
export OMP_NUM_THREADS ?= 1

.PHONY: environments demo lint test test-rules test-cases test-repairs test-legacy test-slow test-install test-extras score score-slice score-repairs score-further score-field score-edge score-keras score-library score-mutations score-operators bench bench-deployment

demo: .venv/ready
	@echo "suture fix train.py    # in examples/faulty_forecaster; status 1 means: not yet written"
	@cd examples/faulty_forecaster && \
		{ ../../$(BIN)/suture fix --python ../../$(BIN)/python train.py || test $$? = 1; }

environments: .venv/ready $(LEGACY)

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q tests/rules/test_contracts.py
	$(BIN)/python tools/rule-index --check

test: lint
	$(BIN)/pytest -q -n 2

# Every test of the rules, in every environment. Runs that are in .recordings are replayed.
test-rules: .venv/ready $(LEGACY)
	$(BIN)/pytest -q -n 2 -m "not cases" tests/rules $(ARGS)

test-cases: .venv/ready $(LEGACY)
	$(BIN)/pytest -q -n 2 -m cases $(ARGS)

test-repairs: .venv/ready
	$(BIN)/pytest -q -n 2 -m "repair and not legacy"

test-legacy: .venv/ready $(LEGACY)
	$(BIN)/pytest -q -n 2 -m "legacy and not slow" $(ARGS)

# These download models from the Hugging Face Hub, or take minutes.
test-slow: .venv/ready
	$(BIN)/pytest -q -m slow

test-install: .venv/ready
	tools/check-install

# This downloads torch and TensorFlow, so CI leaves it out.
test-extras:
	tools/check-extras

# The floors are the scores in docs/figures.md.
score: .venv/ready $(LEGACY)
	$(BIN)/python score/zoo.py zoo --at-least 1
	$(BIN)/python score/zoo.py zoo --one-example --at-least 1
	$(SCORE) locate cases --at-least 1

# What CI has time for: the founding zoo, and cases in each environment.
score-slice: .venv/ready $(LEGACY)
	$(BIN)/python score/zoo.py zoo --at-least 1
	$(SCORE) locate cases --at-least 1 --match 'core-[bfgm]*' 'keras-j*' 'torch-t*'

score-repairs: .venv/ready $(LEGACY)
	$(SCORE) mend cases --at-least 1

score-further: .venv/ready $(LEGACY)
	-$(BIN)/python score/zoo.py zoo/further
	-$(SCORE) locate cases/further
	-$(SCORE) mend cases/further

score-edge: .venv/ready
	$(BIN)/python score/zoo.py zoo/edge --at-least 0.68

score-keras: .venv/ready
	$(BIN)/python score/keras_zoo.py zoo/keras --at-least 16

score-library: .venv-stack/ready
	PYTHONPATH=src .venv-stack/bin/python score/zoo.py zoo/library --at-least 0.97

score-field: .venv/ready .venv-stack/ready
	-$(SCORE) --env stack=.venv-stack/bin/python locate cases/field --rehearse
	-$(SCORE) --env stack=.venv-stack/bin/python mend cases/field

score-operators: .venv/ready
	$(BIN)/python -m score.opinfo $(ARGS)

score-mutations: .venv/ready
	$(BIN)/python -m score.mutations $(ARGS)

bench: .venv/ready .venv-torchfix/ready
	$(BIN)/python bench/cost.py
	$(BIN)/python bench/rehearsal.py
	$(BIN)/python bench/check.py --torchfix .venv-torchfix/bin/torchfix
	$(BIN)/python bench/export.py
	$(BIN)/python bench/adversarial.py

bench-deployment: .venv-stack/ready
	PYTHONPATH=src .venv-stack/bin/python bench/export_deployment.py $(ARGS)

.venv/ready: requirements/dev.txt requirements/examples.txt pyproject.toml
	@test -n "$(PYTHON)"
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements/dev.txt -r requirements/examples.txt
	$(BIN)/pip install -q --no-deps -e .
	$(BIN)/python -m compileall -q src
	touch $@

.venv-tf2.8/ready: VERSION = 3.10
.venv-tf2.1/ready: VERSION = 3.7
.venv-torch2.1/ready: VERSION = 3.11
.venv-torchfix/ready: VERSION = 3.11
.venv-stack/ready: VERSION = 3.11
.venv-%/ready: requirements/%.txt
	python=$$(tools/find-python $(VERSION)) && $$python -m venv .venv-$*
	.venv-$*/bin/pip install -q -U pip
	.venv-$*/bin/pip install -q -r $<
	touch $@
