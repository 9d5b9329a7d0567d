"""Learns the run times of PostgreSQL's plans, and writes the model as plans.onnx."""

import argparse
import json
from pathlib import Path

from tf_graft.estimators import Regressor

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    described = 'JSON Lines with "query", and as "explain" what EXPLAIN (ANALYZE, FORMAT JSON) gave'
    parser.add_argument("runs", type=Path, help=described)
    runs = list(map(json.loads, parser.parse_args().runs.read_bytes().splitlines()))
    plans = [run["explain"] for run in runs]
    milliseconds = [plan[0]["Execution Time"] for plan in plans]

    # A query's plans are much alike, so they are held out together.
    model = Regressor("explain", log=True).fit(plans, milliseconds, [run["query"] for run in runs])
    print(f"held-out R2 of the logarithms: {model.held_out_scores_['model']:.2f}")
    model.export("plans.onnx")
