"""What the retraining benchmarks share: splits, advice, and rows that are saved as they come."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import public_data
from cfguard import CommitmentClassifier, Constraints

MODELS = ["lr", "rf", "hgb"]


def arguments(description, datasets, seeds=5):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--datasets", nargs="+", default=datasets)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--save", type=Path, help="a CSV that gets each result, and is resumed")
    return parser.parse_args()


def run_cells(options, run_cell):
    """Collect the rows of `run_cell(dataset, model, seed)`, but for cells saved already."""
    saved = options.save and options.save.exists()
    rows = pd.read_csv(options.save).to_dict("records") if saved else []
    done = {(row["dataset"], row["model"], row["seed"]) for row in rows}
    for seed in range(options.seeds):
        for dataset in options.datasets:
            for model in options.models:
                if (dataset, model, seed) not in done:
                    cell = {"dataset": dataset, "model": model, "seed": seed}
                    rows += [cell | row for row in run_cell(dataset, model, seed)]
                    if options.save:
                        pd.DataFrame(rows).to_csv(options.save, index=False)
    return pd.DataFrame(rows)


def split(X, y, test_size, seed):
    return train_test_split(X, y, test_size=test_size, random_state=seed, stratify=y)


def guarded(data, model, seed, ledger, **options):
    return CommitmentClassifier(
        public_data.pipeline(
            model, seed, impute=data.X.select_dtypes("number").isna().any(axis=None)
        ),
        favorable_label=data.favorable_label,
        constraints=Constraints(immutable=data.immutable, better="either"),
        durability=None,
        ledger=ledger,
        **options,
    )


def advise(model, applicants, most, prefix="", **options):
    refused = applicants[model.predict(applicants) != model.favorable_label].head(most)
    model.issue(refused, subject_ids=[f"{prefix}{label}" for label in refused.index], **options)


def downturn(y, favorable_label, seed):
    """Give each label a 15% chance to turn unfavorable."""
    return y.mask(np.random.default_rng(seed).random(len(y)) < 0.15, 1 - favorable_label)


def timed_fit(model, X, y):
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def show(title, table):
    print(f"\n{title}\n{table.round(2).to_string()}")
