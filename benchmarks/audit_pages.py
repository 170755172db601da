"""How many pages the compliance view prints on, for Boston's mortgages and for Adult.

python benchmarks/audit_pages.py FOLDER

It needs chromium on the PATH, and leaves each report in FOLDER as HTML and PDF.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.model_selection import train_test_split

import public_data
from cfguard import Constraints, RecourseClassifier, audit

FIXED = ["bankruptcy", "clean_history", "consumer_credit_grade", "race", "sex"]
MODELS = {
    "boston": RecourseClassifier(
        public_data.pipeline("lr", impute=True),
        favorable_label=1,
        threshold=0.85,
        constraints=Constraints(immutable=FIXED),
    ),
    "adult": public_data.pipeline("lr"),
}


def printed_pages(page):
    pdf, as_root = page.with_suffix(".pdf"), hasattr(os, "geteuid") and os.geteuid() == 0
    offline = "--disable-background-networking --disable-component-update --disable-sync"
    with TemporaryDirectory() as profile:
        command = (
            f"chromium --headless --disable-gpu --disable-quic --no-first-run {offline}".split()
        )
        command += [f"--user-data-dir={profile}", *["--no-sandbox"] * as_root]
        command += ["--no-pdf-header-footer", f"--print-to-pdf={pdf}", page.as_uri()]
        subprocess.run(command, capture_output=True, check=True)
    return len(re.findall(rb"/Type /Page\b", pdf.read_bytes()))


if __name__ == "__main__":
    print("| Data | Problems | Errors and warnings behind them | Pages |\n|---|---|---|---|")
    for name, model in MODELS.items():
        table = pd.read_csv(public_data.FOLDER / f"{name}.csv")
        parts = train_test_split(
            table.iloc[:, :-1], table.iloc[:, -1], test_size=0.5, random_state=0
        )
        X_train, X, y_train, y = parts
        options = {"sensitive_features": ["race", "sex"], "favorable_label": 1}
        report = audit(
            model.fit(X_train, y_train), X, y, X_train=X_train, y_train=y_train, **options
        )
        report.to_html(page := Path(sys.argv[1]).resolve() / f"{name}.html")
        counts = len(report.problems), report.findings["problem"].count(), printed_pages(page)
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)
