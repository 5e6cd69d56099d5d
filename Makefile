PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-unit test-long test-workers test-aws bench lint lint-security format constraints clean

demo: .venv/.product
	@bash scripts/demo.sh

# Files that take a minute or more, the longest first. One fleet's whole life stays in `make test`.
LONG := \
	tests/compat/test_upgrade.py \
	tests/reconciler/test_simulation.py \
	tests/e2e/test_manual.py \
	tests/bench/test_parts.py \
	tests/e2e/test_installed.py \
	tests/e2e/test_review.py \
	tests/e2e/test_apply_bakes.py \
	tests/pull_requests/test_act.py \
	tests/permissions/test_applied.py \
	tests/e2e/test_hosts_and_images.py \
	tests/e2e/test_faults.py \
	tests/e2e/test_users_engine.py \
	tests/ci/jenkins/test_controller.py \
	tests/e2e/test_examples.py \
	tests/cache_guard/test_real_compilers.py \
	tests/toolchain/test_resolver.py \
	tests/cache_guard/test_two_workers.py \
	tests/catalog/test_nvidia_compilers.py \
	tests/alerts/test_applied.py \
	tests/reconciler/test_usage_month.py \
	tests/reconciler/test_buildkite.py \
	tests/e2e/test_github_actions.py \
	tests/ci/github/test_setup.py

# Much of an apply is waiting, so more files run at once than there are cores.
test: .venv/.dev
	"$(BIN)/pytest" -n 3 --dist loadfile $(addprefix --ignore=,$(LONG)) $(ARGS)

test-long: .venv/.dev
	"$(BIN)/pytest" -n 4 --dist loadfile --no-loadscope-reorder $(LONG) $(ARGS)

# The inner loop: all that needs no Terraform, emulator, download or root, with a sample of each long sweep.
test-unit: .venv/.dev
	"$(BIN)/pytest" -n 2 -m "not slow" --quick $(ARGS)

# Needs root: it runs the workers' scripts in throwaway roots.
test-workers: .venv/.dev
	"$(BIN)/pytest" -n 3 --dist loadgroup --no-loadscope-reorder tests/workers tests/ci/jenkins/workers $(ARGS)

# SPEC is another spec to measure, ONLY a part that tests/bench/parts.py lists.
bench: .venv/.dev
	"$(BIN)/python" -m tests.bench $(if $(SPEC),--spec "$(SPEC)") $(ONLY)

# On another platform, mypy skips what only Windows runs.
ON_WINDOWS := worker-images/agent/os/windows*.py worker-images/docker/*.py worker-images/windows/*.py worker-images/windows/job/*.py

lint: .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	MYPYPATH=worker-images "$(BIN)/mypy" --platform win32 --cache-dir .mypy_cache/win32 $(ON_WINDOWS)
	"$(BIN)/lint-imports" --no-cache --no-logo
	"$(BIN)/python" scripts/tool.py shellcheck -x -P SCRIPTDIR .ci/run $$(find infra scripts tests worker-images -name '*.sh')
	"$(BIN)/python" scripts/tool.py terraform fmt -check -diff -recursive infra
	bash scripts/validate-terraform.sh

format: .venv/.dev
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .
	"$(BIN)/python" scripts/tool.py terraform fmt -recursive infra

# Pins the newest releases that pyproject.toml allows.
constraints:
	rm -rf .venv && $(PYTHON) -m venv .venv
	"$(BIN)/pip" install -q --upgrade pip -e '.[dev]'
	"$(BIN)/pip" freeze --all --exclude setuptools --exclude-editable > constraints.txt

clean:
	rm -rf .venv dist .mypy_cache .pytest_cache .ruff_cache .hypothesis

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt .venv/pyvenv.cfg
	"$(BIN)/pip" install -q -c constraints.txt -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt .venv/pyvenv.cfg
	"$(BIN)/pip" install -q -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.product

# Spends money in the account of your AWS credentials. --confcutdir leaves out the conftest.py that hides them.
test-aws: .venv/.dev
	"$(BIN)/pytest" tests/aws/test_smoke.py --confcutdir tests/aws -s $(ARGS)

# Checkov pins its own boto3, so it gets an environment of its own.
CHECKOV := 3.4.5
lint-security: .venv/checkov-$(CHECKOV)/bin/checkov
	$< --config-file .checkov.yaml

.venv/checkov-$(CHECKOV)/bin/checkov:
	$(PYTHON) -m venv .venv/checkov-$(CHECKOV)
	$(@D)/pip install -q checkov==$(CHECKOV)
