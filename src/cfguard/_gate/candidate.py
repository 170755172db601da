"""The release candidate that the settings name, and the planned checks run on it."""

import importlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from inspect import signature
from pathlib import Path
from typing import Any

from cfguard._gate.assertions import ASSERTIONS, Gate
from cfguard._gate.fields import GateFileError
from cfguard._gate.quality import read_scorers
from cfguard._gate.settings import PlannedCheck, Settings
from cfguard._ledger import as_ledger
from cfguard._ledger.opening import LedgerLike
from cfguard._models.nesting import wrapper_in
from cfguard._times import When
from cfguard._types import Classifier, Frame, Label, PerRow, Table
from cfguard._wording import shorten


@dataclass(frozen=True, repr=False, eq=False)
class Candidate:
    """What the function named by `candidate` returns, where `(model, X, y)` is not enough.

    Parameters
    ----------
    model : fitted classifier
        The model to be released.
    X, y
        The holdout.
    groups : table or dict of columns, optional
        Sensitive features that are not columns of X. The settings refer to them by name.
    sample_weight : one number per row, optional
        For the checks of fairness, consistency and recourse.
    scorers : dict of str to scorer, optional
        Your own figures for the consistency check, beside any that the settings name.
    ledger : Ledger, path or URL, optional
        For an address that doesn't belong in pyproject.toml. By default, the settings' ledger or
        else the model's own.
    as_of : datetime, default now
        When commitments must be in force.
    audit_options : dict, optional
        Further keywords for `audit`, such as the training data.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard.datasets import make_lending
    >>> from cfguard.gate import Candidate
    >>> def load():
    ...     X, y = make_lending(400)
    ...     model = LogisticRegression().fit(X[["late_payments"]][:200], y[:200])
    ...     return Candidate(model, X[200:], y[200:], sample_weight=X["loan_amount"][200:])
    >>> len(load().X)
    200
    """

    model: Classifier
    X: Table
    y: PerRow
    _: KW_ONLY
    groups: Frame | Mapping[str, PerRow] | None = None
    sample_weight: PerRow | None = None
    scorers: Mapping[str, Callable[..., float]] = field(default_factory=dict)
    ledger: LedgerLike | None = None
    as_of: When = None
    audit_options: dict[str, Any] = field(default_factory=dict)


def load_candidate(settings: Settings) -> Candidate:
    """Call the function that the settings name."""
    source, _, function = str(settings.candidate).rpartition(":")
    folder, module_name = settings.folder, source
    if source.endswith(".py"):
        path = folder / source
        if not path.is_file():
            raise GateFileError(f"candidate names the file {path}, which doesn't exist.")
        folder, module_name = path.parent, path.stem
    # Left in place, as pytest does for test modules: a pickled model imports its classes later.
    sys.path.insert(0, str(folder))
    module = importlib.import_module(module_name)
    if source.endswith(".py") and not Path(module.__file__ or "").samefile(path):
        raise GateFileError(f"Another module is named {module_name!r}. Rename {path}.")
    if not callable(getattr(module, function, None)):
        raise GateFileError(f"candidate names {function!r}, but {source} has no such function.")
    result = getattr(module, function)()
    if isinstance(result, tuple) and len(result) == 3:
        return Candidate(*result)
    if not isinstance(result, Candidate):
        raise GateFileError(
            f"{settings.candidate} must return (model, X, y) or a cfguard.gate.Candidate, "
            f"not this {type(result).__name__}."
        )
    return result


def run_planned(gate: Gate, check: PlannedCheck, candidate: Candidate, settings: Settings) -> None:
    """Make the assertion that `check` stands for."""
    label = settings.favorable_label
    given = {
        "model": candidate.model,
        "X": candidate.X,
        "y": candidate.y,
        "favorable_label": label,
        "as_of": candidate.as_of,
        "sample_weight": candidate.sample_weight,
        "name": check.name,
        **check.options,
    }
    if check.kind == "consistency":
        given["scorers"] = read_scorers(given.get("scorers")) | read_scorers(candidate.scorers)
    if names := given.get("sensitive_features"):
        groups: Any = candidate.groups
        apart = () if groups is None else getattr(groups, "columns", groups)
        given["sensitive_features"] = {n: groups[n] if n in apart else n for n in names}
    if check.kind in ("commitments", "rubric"):
        given["ledger"] = _ledger(candidate, settings)
    if check.kind == "commitments" and given["ledger"] is None:
        raise GateFileError(
            'There is no ledger to check. In [tool.cfguard], set ledger = "path", or '
            "commitments = false if this model makes no commitments."
        )
    if check.kind == "rubric":
        from cfguard._audit.audit import audit

        shared = {n: given[n] for n in ("sensitive_features", "favorable_label", "ledger", "as_of")}
        options = shared | candidate.audit_options
        given["report"] = audit(candidate.model, candidate.X, candidate.y, **options)
    assertion = ASSERTIONS[check.kind]
    assertion(gate, **{n: given[n] for n in signature(assertion).parameters if n in given})
    if check.kind == "commitments" and label is not None:
        _require_ledger_label(label, given["ledger"], candidate.as_of)


def _require_ledger_label(label: Label, ledger: LedgerLike, as_of: When) -> None:
    """A bare model can't say that the other checks have the wrong label, but its ledger can."""
    labels = {cohort.favorable_label for cohort in as_ledger(ledger).in_force(as_of).cohorts}
    if labels and label not in labels:
        raise GateFileError(
            f"[tool.cfguard] has favorable_label = {label!r}, but the ledger's commitments promise "
            f"{shorten(sorted(labels, key=str))}. Set it to the outcome that people want."
        )


def _ledger(candidate: Candidate, settings: Settings) -> LedgerLike | None:
    if settings.ledger is None:
        given = candidate.ledger
        return getattr(wrapper_in(candidate.model), "ledger", None) if given is None else given
    if candidate.ledger is not None:
        raise GateFileError("Both [tool.cfguard] and the candidate name a ledger. Keep one.")
    return settings.ledger if "://" in settings.ledger else settings.folder / settings.ledger
