"""How much does each preprocessing step move the fairness gap?"""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

from cfguard._audit import gaps, refits
from cfguard._audit.context import AuditContext
from cfguard._audit.findings import Check, Exhibit, Finding, NotAssessed
from cfguard._models.nesting import layers
from cfguard._models.preprocessing import named_steps
from cfguard._wording import listing

MOST_STEPS = 12
UNCHANGED = "unchanged refit"
# The names that the boosting libraries have for monotone constraints.
MONOTONE = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")


def run(context: AuditContext) -> Iterator[Finding | Exhibit]:
    context.require_training()
    model = refits.unfitted(context, context.predictor.seed)
    steps = list(named_steps(model[:-1])) if isinstance(model, Pipeline) else []
    if not steps:
        raise NotAssessed("The model is not a Pipeline with preprocessing steps.")
    # The only rival of one-hot encoding is number codes, which nominal_as_number warns against.
    steps = [(path, step) for path, step in steps if not isinstance(step, OneHotEncoder)]
    if not steps:
        raise NotAssessed("The Pipeline's only preprocessing is one-hot encoding.")
    recipes, paths = {UNCHANGED: refits.Recipe(model)}, {}
    for path, step in steps[:MOST_STEPS]:
        words, stand_in = _stand_in(step)
        name = f"{words} ({path.replace('__', ' / ')})"
        recipes[name], paths[name] = refits.Recipe(_with_step(context, path, stand_in)), path
    refitted = refits.fit_all(context, recipes)
    fitted = {name: gaps.approving(context, refit.scores) for name, refit in refitted.items()}
    before = fitted.pop(UNCHANGED, None)
    if before is None or not fitted:
        raise NotAssessed("The Pipeline could not be refitted with any step changed.")
    if untried := [path for path, _ in steps if path not in map(paths.get, fitted)]:
        yield Finding(
            "info",
            f"The effect of {listing(untried, MOST_STEPS)} on the gap is unknown: the Pipeline "
            f"doesn't fit without it, or it comes after the first {MOST_STEPS} steps.",
            action="Audit a Pipeline with another step in its place, and compare.",
        )
    table = gaps.compare(context, fitted, before)
    yield gaps.exhibit(context, "step_effects", "with each step changed", table, UNCHANGED)
    found = gaps.less_discriminatory(context, table)
    for row in found.assign(feature=found["model"].map(paths)).itertuples():
        yield gaps.finding(
            context,
            row,
            "warning",
            f"A preprocessing step widens a gap. Refitting with {row.model}",
            f"Change or remove the step {row.feature}.",
        )


def _with_step(context: AuditContext, path: str, stand_in: Any) -> Pipeline:
    """Return the unfitted model with one step replaced.

    Monotone constraints that go by position hold only for the inputs that the classifier had. Given
    others, LightGBM prints an error and XGBoost constrains the wrong ones, so the fit stops first.
    """
    variant = refits.unfitted(context, context.predictor.seed).set_params(**{path: stand_in})
    if any(
        name.rpartition("__")[2] in MONOTONE and not isinstance(value, Mapping | None)
        for name, value in variant.get_params().items()
    ):
        model = context.predictor.model
        width = model.parts.transform(model.present(context.X.head())).shape[1]
        guard = FunctionTransformer(_require_width, kw_args={"width": width})
        *_, innermost = (layer for layer in layers(variant) if isinstance(layer, Pipeline))
        innermost.steps.insert(-1, ("cfguard_width", guard))
    return variant


def _require_width(inputs: Any, width: int) -> Any:
    if inputs.shape[1] != width:
        raise ValueError(f"The monotone constraints are for {width} inputs, not {inputs.shape[1]}.")
    return inputs


def _stand_in(step: Any) -> tuple[str, Any]:
    """Return what to try in a step's place. One that is needed gets its usual rival."""
    if isinstance(step, OrdinalEncoder | TargetEncoder):
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=50)
        return "one-hot instead", one_hot
    if hasattr(step, "add_indicator"):
        if not isinstance(step, SimpleImputer):
            return "the median instead", SimpleImputer(strategy="median")
        words = "missing values not marked" if step.add_indicator else "missing values marked"
        return words, clone(step).set_params(add_indicator=not step.add_indicator)
    if isinstance(step, StandardScaler):
        return "min-max scaling instead", MinMaxScaler()
    if type(step).__name__.endswith(("Scaler", "Discretizer")):
        return "standard scaling instead", StandardScaler()
    return "a step left out", "passthrough"


CHECK = Check(
    "step_effects",
    "preprocessing",
    run,
    method="Refits the Pipeline with each step but one-hot encoding left out or replaced by its "
    "usual rival. Warns if that closes a fifth of a group's gap at equal approvals, and ranks as "
    "well.",
    kind="model comparison",
)
