"""How much of a gap is the luck of one training run?"""

from collections.abc import Iterator

from cfguard._audit import gaps, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed

N_REFITS = 3


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    rows, rng = refits.training_rows(context), context.rng("seeds")
    recipes = {
        f"refit {number}": refits.Recipe(
            refits.unfitted(context, int(seed)), rows=rng.permutation(rows)[: int(0.9 * len(rows))]
        )
        for number, seed in enumerate(rng.integers(2**31, size=N_REFITS), start=1)
    }
    if not (fitted := refits.fit_all(context, recipes)):
        raise NotAssessed("The model could not be refitted on X_train and y_train alone.")
    outcomes = {name: gaps.approving(context, refit.scores) for name, refit in fitted.items()}
    # The refits are cut by their scores alone, so a rule on top of the scores is left out here too.
    table = gaps.compare(context, outcomes, gaps.approving(context, gaps.audited(context).scores))
    yield gaps.exhibit(context, "seeds", "when the same model is refitted", table)
    # The best of several refits is narrower by luck. The fit stands out only if all of them are.
    least = table.sort_values("value", kind="stable").drop_duplicates(["attribute", "group"])
    for row in gaps.less_discriminatory(context, least).drop_duplicates("attribute").itertuples():
        yield gaps.finding(
            context,
            row,
            "warning",
            "Much of a gap belongs to this one fit. Every refit with another seed and sample "
            "narrows it, and the one that does so least",
            "Check that X_train is what the model was fitted on. If so, regularize the model or "
            "average several fits.",
        )


CHECK = Check(
    "seeds",
    "model_specific",
    run,
    method=f"Refits the same model {N_REFITS} times, with new seeds, on 90% of up to "
    f"{refits.MOST_TRAINING_ROWS:,} training rows, and compares at equal approvals. Warns if "
    "every refit closes a fifth of a gap.",
    kind="model comparison",
)
