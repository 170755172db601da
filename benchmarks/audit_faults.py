"""How often the audit names a planted fault, and how often it warns without one.

python benchmarks/audit_faults.py [lending] [planted] [fair] [fair-lending]
    [--seeds 20] [--first-seed 1000] [--quick] [--match TEXT]

Each line is printed as it is measured. With --quick, only the checks that are to see a fault do
their work. The others still count toward the error rate, so those checks find what they would in a
whole audit. Controls always run that way. --match runs the cases and faults whose title matches a
regular expression.
"""

import argparse
import re
from collections import Counter
from dataclasses import replace
from itertools import product

import public_data
from cfguard._audit.checks import CHECKS
from planted_faults import FAULTS, TARGETS, audit_fair_data
from planted_lending import CASES, FAIR, LENDERS


def only(names, quick):
    if not quick:
        return None
    return [c if c.name in names else replace(c, run=lambda context: ()) for c in CHECKS]


def matching(cases, options):
    return [(title, case) for title, case in cases.items() if re.search(options.match, title)]


def lending(seeds, options):
    print("| Data | Case | Right |\n|---|---|---|")
    for name in LENDERS:
        data = public_data.load(name)
        for title, case in matching(CASES, options):
            checks = only(case.checks, options.quick)
            right = sum(
                bool(case.is_right(case.audit(name, data, s, checks=checks))) for s in seeds
            )
            print(f"| {name} | {title} | {right} of {len(seeds)} |", flush=True)


def planted(seeds, options):
    print("| Data | Fault | Named | Named in the control |\n|---|---|---|---|")
    for name in TARGETS:
        data = public_data.load(name)
        for title, fault in matching(FAULTS, options):
            checks = {True: only([fault.check], options.quick), False: only([fault.check], True)}
            named, control = (
                sum(fault.is_named(name, data, s, planted=on, checks=checks[on]) for s in seeds)
                for on in (True, False)
            )
            print(f"| {name} | {title} | {named} of {len(seeds)} | {control} |", flush=True)


def false_alarms(label, reports):
    raised = [set(report.findings.query("severity != 'info'")["check"]) for report in reports]
    checks = dict(Counter(check for each in raised for check in each))
    print(f"| {label} | {sum(map(bool, raised))} of {len(raised)} | {checks or ''} |", flush=True)


def fair(seeds, _):
    print("| Synthetic data | Whole audits with a warning | From |\n|---|---|---|")
    for kind, n_rows in [*product(["lr", "rf", "hgb"], [5000]), ("lr", 1000)]:
        false_alarms(f"{kind}, {n_rows:,} rows", (audit_fair_data(kind, n_rows, s) for s in seeds))


def fair_lending(seeds, _):
    print("| Real data, random groups | Whole audits with a warning | From |\n|---|---|---|")
    for name in LENDERS:
        data = public_data.load(name)
        false_alarms(name, (FAIR.audit(name, data, seed) for seed in seeds))


PARTS = {"lending": lending, "planted": planted, "fair": fair, "fair-lending": fair_lending}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--match", default="")
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](range(options.first_seed, options.first_seed + options.seeds), options)
