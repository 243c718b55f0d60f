PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test validate paper bench pins

# uv, installed into a scratch environment, finds Python 3.12 and installs in seconds.
$(READY): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv/uv
	.venv/uv/bin/pip install --quiet uv
	.venv/uv/bin/uv venv --quiet --allow-existing --no-project .venv
	.venv/uv/bin/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	touch $@

demo: $(READY)
	$(BIN)/python examples/simulate_experiment.py output/simulated_experiment.csv
	$(BIN)/shiftfit fit output/simulated_experiment.csv --column rt --keep participant=1 --keep condition=easy \
		--model models/response_times.py --method map,nuts --seed 1 --figures output/figures
	$(BIN)/shiftfit fit output/simulated_experiment.csv --column rt --by participant,condition --seed 1 \
		--out output/estimates.csv --report output/report.html

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadgroup

validate: $(READY)
	$(BIN)/pytest -n 2 -m slow -rP

paper: $(READY)
	$(BIN)/python examples/paper.py output/paper

bench: $(READY)
	$(BIN)/python benchmarks/run.py

pins:
	.venv/uv/bin/uv pip compile --quiet --universal --python-version 3.12 --all-extras --no-header --no-annotate \
		pyproject.toml -o requirements.txt
