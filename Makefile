PYTHON ?= python3
BIN := .venv/bin
UV := .venv/uv/bin/uv
READY := .venv/.ready

.PHONY: demo test validate versions lowest-direct highest paper bench pins

# uv, installed into a scratch environment, finds Python 3.12 and installs in seconds.
$(READY): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv/uv
	.venv/uv/bin/pip install --quiet uv
	$(UV) venv --quiet --allow-existing --no-project .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	touch $@

demo: $(READY)
	$(BIN)/python examples/simulate_experiment.py output/simulated_experiment.csv
	$(BIN)/shiftfit fit output/simulated_experiment.csv --column rt --keep participant=1 --keep condition=easy \
		--model models/response_times.py --method map,nuts --seed 1 --figures output/figures
	$(BIN)/shiftfit fit output/simulated_experiment.csv --column rt --by participant,condition --seed 1 \
		--preset response_times --out output/estimates.csv --report output/report.html

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadgroup

validate: $(READY)
	$(BIN)/pytest -n 2 -m slow -rP

versions: lowest-direct highest
	echo pymc-extras | $(UV) pip compile --quiet - | grep '^pymc-extras==' \
		| $(UV) pip compile --quiet - pyproject.toml | grep '^pymc'

# The tests, with the oldest or the newest versions that pyproject.toml allows.
lowest-direct highest: $(READY)
	$(UV) venv --quiet --clear --no-project .venv/$@
	$(UV) pip compile --quiet --python .venv/$@ --resolution $@ pyproject.toml > .venv/$@/pins.txt
	$(UV) pip install --quiet --python .venv/$@ -r .venv/$@/pins.txt -e '.[dev,dask,bambi]'
	.venv/$@/bin/pytest -n 2 --dist loadgroup

paper: $(READY)
	$(BIN)/python examples/paper.py output/paper

bench: $(READY)
	$(BIN)/python benchmarks/run.py

pins:
	$(UV) pip compile --quiet --universal --python-version 3.12 --all-extras --no-header --no-annotate \
		pyproject.toml -o requirements.txt
