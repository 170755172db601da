"""How often the audit names a planted fault, and how often it warns without one.

PYTHONPATH=tests python benchmarks/audit_faults.py [planted] [fair] [--seeds 20] [--first-seed 200]
"""

import argparse
from collections import Counter
from itertools import product

import public_data
from planted_faults import FAULTS, TARGETS, audit_fair_data


def planted(seeds):
    print("| Data | Fault | Named | Named in the control |\n|---|---|---|---|")
    for name in TARGETS:
        data = public_data.load(name)
        for title, fault in FAULTS.items():
            # A check's findings are the same whichever other checks run, so one is enough.
            named, control = (
                sum(fault.is_named(name, data, s, planted=on, checks=fault.check) for s in seeds)
                for on in (True, False)
            )
            print(f"| {name} | {title} | {named} of {len(seeds)} | {control} |", flush=True)


def fair(seeds):
    print(
        "| Model | Rows | Sees the attributes | Runs with a warning | From |\n|---|---|---|---|---|"
    )
    cells = [*product(["lr", "rf", "hgb"], [5000], [True, False]), ("lr", 1000, False)]
    for kind, n_rows, blind in [*cells, ("lr", 30_000, False)]:
        raised = []
        for seed in seeds:
            findings = audit_fair_data(kind, n_rows, seed, blind=blind).findings
            raised.append(set(findings.loc[findings["severity"] != "info", "check"]))
        checks = Counter(check for each in raised for check in each)
        print(
            f"| {kind} | {n_rows:,} | {'no' if blind else 'yes'} | "
            f"{sum(map(bool, raised))} of {len(seeds)} | {dict(checks) or ''} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["planted", "fair"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=200)
    options = parser.parse_args()
    for part in options.parts:
        run = {"planted": planted, "fair": fair}[part]
        run(range(options.first_seed, options.first_seed + options.seeds))
