"""An audit's outcome as plain values, from which every view is made."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from cfguard._audit.context import AuditContext
from cfguard._audit.findings import RUBRIC_ROWS, SEVERITIES, Exhibit, Result
from cfguard._audit.problems import gather
from cfguard._audit.rubric import rubric_table
from cfguard._audit.running import FALSE_ALARMS
from cfguard._models.identity import identify
from cfguard._models.parts import Cutoff
from cfguard._tables.hashing import row_hashes
from cfguard._times import as_time
from cfguard._values import as_python
from cfguard._wording import count

FINDING_COLUMNS = [
    *("rubric_row", "check", "severity", "attribute", "feature", "group"),
    *("message", "action", "value", "low", "high", "people"),
]


@dataclass(frozen=True, eq=False)
class Record:
    """It holds no model and no rows. `facts` describe the audit, and `hashes` its data."""

    facts: dict[str, Any]
    hashes: dict[str, str]
    problems: pd.DataFrame
    findings: pd.DataFrame
    rubric: pd.DataFrame
    checks: pd.DataFrame
    exhibits: dict[str, tuple[Exhibit, ...]]  # by the name of their check

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables: dict[str, pd.DataFrame] = {}
        for check, exhibits in self.exhibits.items():
            for exhibit in exhibits:
                name = f"{check}: {exhibit.name}" if exhibit.name in tables else exhibit.name
                tables[name] = exhibit.table.reset_index(drop=True)
        return tables

    @property
    def level(self) -> str:
        """The worst of: "error", "warning", "incomplete" and "ok"."""
        for level in ("error", "warning"):
            if self.rubric[f"{level}s"].any():
                return level
        return "ok" if self.rubric["covered"].all() else "incomplete"

    @property
    def verdict(self) -> str:
        counts = count(len(self.problems), "problem")
        opening = {
            "error": f"Fails: {counts}.",
            "warning": f"Needs review: {counts}.",
            "incomplete": "Incomplete: no warning in what was assessed.",
            "ok": "No fault found.",
        }[self.level]
        return (
            f"{opening} {self.rubric['covered'].sum()} of {len(self.rubric)} rubric rows covered."
        )


def record_of(context: AuditContext, results: Sequence[Result]) -> Record:
    checks = pd.DataFrame(
        [(r.check.name, r.check.rubric_row, r.status, r.reason, r.check.method) for r in results],
        columns=["check", "rubric_row", "status", "reason", "method"],
    )
    findings, failed = _findings(results), checks.loc[checks["status"] == "failed", "check"]
    problems, numbers = gather(findings, [g.name for g in context.attributes], failed.tolist())
    return Record(
        _facts(context),
        _hashes(context),
        problems,
        findings.assign(problem=numbers),
        rubric_table(results),
        checks.set_index("check"),
        {result.check.name: result.exhibits for result in results},
    )


def _findings(results: Sequence[Result]) -> pd.DataFrame:
    """List the findings, the worst first."""
    records = []
    for result in results:
        for finding in result.findings:
            # A finding about an attribute as a whole is about that attribute's column.
            feature = finding.attribute if finding.feature is None else str(finding.feature)
            names = {"rubric_row": result.check.rubric_row, "check": result.check.name}
            records.append(names | asdict(finding) | {"feature": feature})
    records.sort(
        key=lambda r: (-SEVERITIES.index(r["severity"]), RUBRIC_ROWS.index(r["rubric_row"]))
    )
    table = pd.DataFrame(records, columns=FINDING_COLUMNS, dtype=object)
    return table.astype(dict.fromkeys(["value", "low", "high", "people"], float))


def _facts(context: AuditContext) -> dict[str, Any]:
    kind, fingerprint = identify(context.predictor.model.estimator)
    return {
        "date": as_time().date().isoformat(),
        "model": kind,
        "fingerprint": fingerprint,
        "decides_at_random": context.predictor.is_random,
        "rows": len(context.X),
        "columns": len(context.predictor.columns),
        "training_rows": len(context.training.X) if context.training else None,
        "weighted": bool((context.weights != 1).any()),
        "favorable_label": as_python(context.predictor.favorable_label),
        "sensitive_features": [groups.name for groups in context.attributes],
        "approved": float(np.average(context.accepted, weights=context.weights)),
        "cutoff": _cutoff(context),
        "accuracy": float(np.average(context.accepted == context.actual, weights=context.weights)),
        "weighted_by_probability": [g.name for g in context.attributes if g.memberships],
        "permitted": sorted(context.permitted),
        "false_alarms": FALSE_ALARMS,
        "tolerance": context.tolerance,
        "min_ratio": context.min_ratio,
        "gap_metric": context.gap_metric,
        "random_state": context.predictor.seed,
        "versions": {name: version(name) for name in ("cfguard", "scikit-learn", "pandas")},
    }


def _cutoff(context: AuditContext) -> str | None:
    """Word the cut-off that the model is set to, if it accounts for all of its decisions."""
    predictor, model = context.predictor, context.predictor.model
    if not predictor.has_scores:
        return None
    likeliest = Cutoff(predictor.has_probabilities, predictor.has_probabilities / 2)
    for cutoff in model.parts.cutoffs(model.classes, predictor.favorable_label) or [likeliest]:
        least = cutoff.value if cutoff.on_probability else expit(cutoff.value)
        if ((context.scores > least) == context.accepted)[~np.isclose(context.scores, least)].all():
            return f"a {'probability' if cutoff.on_probability else 'score'} of {cutoff.value:.4g}"
    return None


def _hashes(context: AuditContext) -> dict[str, str]:
    parts = {
        "X": context.X,
        "y": context.y,
        "sensitive_features": pd.DataFrame(
            {g.name: pd.Categorical.from_codes(g.codes, g.labels) for g in context.attributes}
        ),
        "decisions": pd.Series(context.accepted),
    }
    if (context.weights != 1).any():
        parts["sample_weight"] = pd.Series(context.weights)
    if context.training:
        parts |= {"X_train": context.training.X, "y_train": context.training.y}
    return {name: _sha256(part) for name, part in parts.items()}


def _sha256(data: pd.DataFrame | pd.Series) -> str:
    table = data if isinstance(data, pd.DataFrame) else data.to_frame("values")
    return hashlib.sha256(row_hashes(table, exact=True).astype("<u8").tobytes()).hexdigest()
