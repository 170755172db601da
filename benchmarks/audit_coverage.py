"""How often the 95% intervals of `group_metrics` cover the true rates.

python benchmarks/audit_coverage.py
"""

from interval_coverage import coverage

if __name__ == "__main__":
    print(
        "| Rows | Weights | Metrics | Values | Differences from the whole |\n|---|---|---|---|---|"
    )
    for n_rows, weighted, as_functions in [
        (300, False, False),
        (3000, False, False),
        (3000, True, False),
        (3000, False, True),
    ]:
        covered = coverage(n_rows, 1000, weighted=weighted, as_functions=as_functions)
        spans = (f"{c.mean():.1%} ({c.min():.1%} to {c.max():.1%})" for _, c in covered.items())
        kinds = (
            f"{'uneven' if weighted else 'none'} | {'functions' if as_functions else 'built in'}"
        )
        print(f"| {n_rows:,} | {kinds} | {' | '.join(spans)} |", flush=True)
