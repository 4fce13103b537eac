"""The papers' tables and the benchmarks. Run each from the checkout as `python -m experiments.NAME`."""
