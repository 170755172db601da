"""The COMPAS study of "Can Explainable AI Explain Unfairness?" (2021), with an audit of each model.

    python examples/compas_study.py compas.csv [--splits 10] [--reports FOLDER]

The CSV is ProPublica's two-year file (Angwin, Larson, Mattu and Kirchner, 2016) under their usual
filter, with a `length_of_stay` column in days. Each model predicts whether COMPAS rates a person
above low risk, so the favorable label is False.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cfguard import audit
from cfguard.metrics import group_metrics

CATEGORIES = ["sex", "age_cat", "race", "c_charge_degree"]
AMOUNTS = ["priors_count", "length_of_stay", "two_year_recid"]
FAMILIES = {
    "logistic regression": lambda seed: LogisticRegression(max_iter=1000),
    "random forest": lambda seed: RandomForestClassifier(random_state=seed),
    "neural network": lambda seed: MLPClassifier(early_stopping=True, random_state=seed),
}


def print_reference_rates(table):
    # ProPublica counts a high score as positive, so here that stands in for the favorable label.
    rates = group_metrics(
        table["two_year_recid"] == 1,
        table["score_text"] != "Low",
        sensitive_features=table["race"],
        favorable_label=True,
        metrics=["base_rate", "false_positive_rate", "false_negative_rate"],
    )
    print("COMPAS's own scores, against reoffending within two years")
    for race in ("African-American", "Caucasian"):
        of_race = rates.xs(race, level="group")
        errors = [
            f"{row.Index.replace('_', ' ')} {row.value:.1%} ({row.low:.1%} to {row.high:.1%})"
            for row in of_race.drop("base_rate").itertuples()
        ]
        print(f"  {race}: n = {of_race.loc['base_rate', 'n']:,}, {', '.join(errors)}")


def study(family, X, y, n_splits):
    """Print a family's accuracy over the splits, and return the audit of the last one."""
    accuracies = []
    for seed in range(n_splits):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        encode = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), CATEGORIES), (StandardScaler(), AMOUNTS)
        )
        model = make_pipeline(encode, FAMILIES[family](seed)).fit(X_train, y_train)
        accuracies.append(100 * model.score(X_test, y_test))
    print(f"\n{family}: {np.mean(accuracies):.1f} +/- {np.std(accuracies):.1f}% accurate")
    return audit(
        model,
        X_test,
        y_test,
        sensitive_features=["race", "sex"],
        favorable_label=False,
        X_train=X_train,
        y_train=y_train,
    )


def print_audit(report):
    print(f"  {report.verdict}")
    if "term" in (weights := report.tables.get("model_weights", ())):
        print(
            "  Strongest pushes toward high risk:", ", ".join(weights.nsmallest(4, "value")["term"])
        )
    raised = report.findings[report.findings["severity"] != "info"]
    for check, rows in raised.groupby("check", sort=False):
        print(f"  {check}: {', '.join(rows['group'].fillna(rows['feature']))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--reports", type=Path, help="a folder to write each audit's HTML to")
    options = parser.parse_args()
    if not options.csv.is_file() or options.splits < 1:
        parser.error(f"{options.csv} must be a file, and --splits at least 1")
    table, needed = pd.read_csv(options.csv), [*CATEGORIES, *AMOUNTS, "score_text"]
    if absent := [name for name in needed if name not in table or table[name].isna().any()]:
        parser.error(
            f"{options.csv} must be comma-separated, with a value in each row for {absent}"
        )
    if odd := set(table["score_text"]) - {"Low", "Medium", "High"}:
        parser.error(f"score_text must be Low, Medium or High, but it holds {min(odd)!r}")

    print_reference_rates(table)
    X, y = table[CATEGORIES + AMOUNTS], table["score_text"] != "Low"
    for family in FAMILIES:
        report = study(family, X, y, options.splits)
        print_audit(report)
        if options.reports:
            options.reports.mkdir(parents=True, exist_ok=True)
            report.to_html(options.reports / f"{family.replace(' ', '_')}.html")


if __name__ == "__main__":
    main()
