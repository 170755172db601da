"""How much of a gap is the luck of one training run?"""

from collections.abc import Iterator

from cfguard._audit import contrasts, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed

N_REFITS = 3


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    rows, rng = refits.training_rows(context), context.rng("seeds")
    jobs = [
        (refits.unfitted(context, int(seed)), rng.permutation(rows)[: int(0.9 * len(rows))])
        for seed in rng.integers(2**31, size=N_REFITS)
    ]
    decisions = enumerate(refits.refit_all(context, jobs), start=1)
    fitted = {f"refit {number}": each for number, each in decisions if each is not None}
    if not fitted:
        raise NotAssessed("The model could not be refitted on X_train and y_train alone.")
    table, gap = refits.compare(context, fitted), refits.gap_words(context)
    yield refits.exhibit("seeds", f"The {gap} when the same model is refitted", table)
    better = refits.less_discriminatory(table, context.tolerance)
    for row in better.drop_duplicates("attribute").itertuples():
        yield contrasts.finding(
            row,
            "warning",
            f"Much of the {gap} for {contrasts.who(row)} belongs to this one fit. Refitting the "
            f"same model with another seed and sample takes it {refits.trade(row)}.",
            "Check that X_train is what the model was fitted on. If so, regularize the model or "
            "average several fits.",
        )


CHECK = Check(
    "seeds",
    "model_specific",
    run,
    method=f"Refits the same model {N_REFITS} times, with new seeds, on 90% of up to "
    f"{refits.MOST_TRAINING_ROWS:,} training rows.",
    kind="model comparison",
)
