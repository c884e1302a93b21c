# Each target sets up what it needs in $(VENV). To choose PyTorch's build: make test TORCH=torch==2.15.0
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-full coverage bench lint export outputs readme docs quarto

demo: $(VENV)/.has-base
	@"$(BIN)/python" -m miniai $(ARGS)

# One thread each, since the notebooks run side by side.
test: $(VENV)/.has-dev
	OMP_NUM_THREADS=1 "$(BIN)/nbdev_test" --do-print

test-full: $(VENV)/.has-dev $(VENV)/.has-examples
	for notebook in $$(grep -rlE '"#\| full' --include='*.ipynb' --exclude-dir='.*' nbs); do \
		"$(BIN)/nbdev_test" "$$notebook" --flags full --do-print --cell-timeout 1800 || exit; done

coverage: $(VENV)/.has-dev
	rm -f .coverage .coverage.*
	find nbs -name "*.ipynb" -not -path "*/.*" | OMP_NUM_THREADS=1 xargs -P 2 -n 1 "$(BIN)/coverage" run scripts/run_exported.py >/dev/null
	"$(BIN)/coverage" combine --quiet
	"$(BIN)/coverage" report

# To run one: make bench BENCH="speed.py per_step"
bench: $(VENV)/.has-bench
	cd benchmarks && for run in $(if $(BENCH),"$(BENCH)",speed.py scale.py toolkit.py tools.py raw_to_shipped.py fine_tuning.py lr_finder.py time_to_accuracy.py); do \
		"$(BIN)/python" -W ignore $$run || exit; done

lint: $(VENV)/.has-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/ruff" check --isolated --select F821 miniai
	"$(BIN)/mypy"

export: $(VENV)/.has-dev
	"$(BIN)/nbdev-export"
	"$(BIN)/nbdev-clean"

# Stores fresh outputs from a real kernel: make outputs NB=nbs/05_loop.ipynb
# Importing torcheval raises a warning in torch.jit, which would store a local path.
outputs: export
	PYTHONWARNINGS=ignore::FutureWarning:torch.jit._script "$(BIN)/jupyter" execute --inplace $(NB)
	"$(BIN)/nbdev-clean"

readme: $(VENV)/.has-dev quarto
	rm -rf index_files
	"$(BIN)/nbdev-readme"
	"$(BIN)/python" scripts/relink_readme.py

docs: $(VENV)/.has-dev quarto
	"$(BIN)/nbdev-docs"

quarto:
	@command -v quarto >/dev/null || { echo "This needs Quarto: see https://quarto.org/docs/get-started/"; exit 1; }

$(VENV)/.has-base: settings.ini pyproject.toml setup.py
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet "$(TORCH)" --editable .
	touch $@

$(VENV)/.has-%: $(VENV)/.has-base
	"$(BIN)/python" -m pip install --quiet "$(TORCH)" --editable ".[$*]"
	touch $@
