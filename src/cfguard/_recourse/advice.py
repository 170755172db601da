"""Advice for a table of people."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cfguard._applicant_wording import Wording, as_wording
from cfguard._commitments.defaults import regions_of
from cfguard._commitments.regions import Regions
from cfguard._constraints.changes import Changes
from cfguard._constraints.rules import Rules
from cfguard._files import strict_json, written
from cfguard._models.model import Model
from cfguard._recourse.advice_display import as_html, as_text
from cfguard._recourse.problem import RowBounds
from cfguard._recourse.results import SearchResult
from cfguard._tables.columns import Columns, columns_of, frame_of
from cfguard._tables.frames import per_row
from cfguard._values import as_python
from cfguard._wording import describe_change

_PER_ROW = ("status", "reason", "path", "cost", "durability")


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """What each person should change, as `explain` and `issue` return it.

    Every Series is on the index of X.

    Attributes
    ----------
    status : Series
        "found", "already_favorable", "not_found" or "impossible".
    reason : Series
        Why there is no advice, or "".
    path : Series
        Which search decided the row: "linear", "trees" or "any model".
    durability : Series
        The estimated probability that the advice survives a retrain. NaN with `durability=None`.
    why_slow : str or None
        Why this model takes the path "any model", if it does.
    counterfactuals : DataFrame
        The found rows as advised, with the columns, dtypes and index labels of X.
    commitment_ids, subject_ids : Series or None
        Set by `issue`.
    fingerprint : str
        The `fingerprint_` of the model that gave it.
    cost : Series
        The size of the changes, each in units of its column's scale. NaN unless found.
    applicants : DataFrame
        X as it was given.
    alternatives : tuple of Advice
        The `options` after the first.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, RecourseClassifier
    >>> X = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]})
    >>> model = RecourseClassifier(
    ...     LogisticRegression(),
    ...     favorable_label=1,
    ...     constraints=Constraints(steps={"savings": 10}),
    ...     durability=None,
    ... ).fit(X, [0, 0, 0, 1, 1, 1])
    >>> advice = model.explain(X.iloc[[1, 5]], n_options=2)
    >>> advice.to_text().tolist()
    ['raise savings from 10 to 30', 'already favorable']
    >>> advice.to_table()["n_changes"].tolist()
    [1, 0]
    >>> advice.to_frame()[["feature", "current", "advised"]].to_dict("records")
    [{'feature': 'savings', 'current': 10, 'advised': 30}]
    >>> advice.choose(0).counterfactuals.to_dict("index")
    {1: {'savings': 30}}
    >>> '"status": "found"' in advice.to_json()
    True
    """

    status: pd.Series
    reason: pd.Series
    path: pd.Series
    cost: pd.Series
    durability: pd.Series
    why_slow: str | None
    applicants: pd.DataFrame
    _answers: Columns  # the found rows' fit-time columns, in the dtypes of X
    _rules: Rules
    _row_bounds: RowBounds
    _probabilities: "_Probabilities"
    alternatives: tuple["Advice", ...] = ()
    commitment_ids: pd.Series | None = None
    subject_ids: pd.Series | None = None
    fingerprint: str = ""
    _wording: Wording | None = None

    @classmethod
    def _of(
        cls,
        outcome: SearchResult,
        applicants: pd.DataFrame,
        answers: Columns,
        rules: Rules,
        row_bounds: RowBounds,
        model: Model,
        label: Any,
        why_slow: str | None,
    ) -> "Advice":
        status, reason, path, cost, durability = (
            pd.Series(getattr(outcome, name), applicants.index, name=name) for name in _PER_ROW
        )
        return cls(
            status,
            reason,
            path,
            cost,
            durability,
            why_slow,
            applicants.copy(),
            answers,
            rules,
            row_bounds,
            _Probabilities(model, label),
        )

    def _given_by(self, fingerprint: str, wording: Wording | None) -> "Advice":
        alternatives = tuple(each._given_by(fingerprint, wording) for each in self.alternatives)
        return replace(self, fingerprint=fingerprint, _wording=wording, alternatives=alternatives)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds the probabilities, and not the model that they would be asked of.
        return {**vars(self), "_probabilities": _Probabilities(known=self._probabilities.of(self))}

    def __len__(self) -> int:
        return len(self.status)

    @property
    def found(self) -> np.ndarray:
        """Whether each row has advice."""
        return self.cost.notna().to_numpy()

    @cached_property
    def counterfactuals(self) -> pd.DataFrame:
        rows = np.flatnonzero(self.found)
        columns = {
            name: self._answers[name]
            if name in self._answers
            else self.applicants[name].array.take(rows)
            for name in self.applicants.columns
        }
        return frame_of(columns, self.applicants.index[rows]).copy()

    @cached_property
    def regions(self) -> Regions:
        """What would count as following each piece of advice."""
        found = self.found
        bounds = {name: (low[found], high[found]) for name, (low, high) in self._row_bounds.items()}
        return regions_of(self._rules, *self._before_and_after, bounds)

    @cached_property
    def _before_and_after(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The found rows, in the columns and dtypes seen at fit."""
        before, conform = self.applicants[self.found], self._rules.schema.conform
        return conform(before.reset_index(drop=True)), conform(frame_of(self._answers))

    @property
    def options(self) -> tuple["Advice", ...]:
        """One Advice for each of `n_options`. Each avoids the costliest change of those before."""
        return (replace(self, alternatives=()), *self.alternatives)

    def choose(self, option: Any) -> "Advice":
        """Return one of the `options`, as an Advice of its own.

        Parameters
        ----------
        option : int, or one per row
            Which option to take, counted from 0.
        """
        options, index = self.options, self.status.index
        picks = (
            per_row(option, index, "option").to_numpy()
            if np.ndim(option)
            else np.full(len(self), option)
        )
        for wrong in picks[~np.isin(picks, range(len(options)))]:
            raise ValueError(
                f"option is {as_python(wrong)!r}, but this advice has the options 0 to "
                f"{len(options) - 1}. Ask explain for more with n_options."
            )
        picks, rows = picks.astype(int), np.arange(len(self))
        if not picks.any():
            return options[0]
        series: dict[str, Any] = {
            name: pd.Series(
                np.array([getattr(o, name) for o in options])[picks, rows], index, name=name
            )
            for name in _PER_ROW
        }
        found = np.array([o.found for o in options])
        place = found.cumsum().reshape(found.shape) - 1
        answers = pd.concat([frame_of(o._answers) for o in options]).iloc[
            place[picks, rows][found[picks, rows]]
        ]
        chances = options[0]._probabilities
        if chances.known is not None:
            after = np.array([option._probabilities.of(option)[1] for option in options])
            chances = _Probabilities(known=(chances.known[0], after[picks, rows]))
        return replace(options[0], **series, _answers=columns_of(answers), _probabilities=chances)

    def to_frame(self) -> pd.DataFrame:
        """List every change, under its row's index label.

        The columns are `option`, `feature`, `current`, `advised`, `cost`, and `follows`, which is
        true for a change that a relation brings about.
        """
        columns = ["position", "option", "feature", "current", "advised", "cost", "follows"]
        changes = [
            (row, number, *change)
            for number, option in enumerate(self.options)
            for row, *change in option._changes()
        ]
        frame = pd.DataFrame(changes, columns=columns, dtype=object)
        frame = frame.astype({"position": int, "option": int, "cost": float, "follows": bool})
        frame = frame.sort_values(["position", "option"], kind="stable")
        return frame.set_axis(self.status.index[frame["position"]]).drop(columns="position")

    def to_table(self) -> pd.DataFrame:
        """Return one row per row of X, with all that there is to say about it.

        The columns are `status`, `reason`, `changes` (in words), `n_changes`, `cost`, `durability`,
        and the model's `probability_before` and `probability_after` of the favorable outcome. After
        `issue`, `subject_id` and `commitment_id` come first.
        """
        groups = self._rules.groups  # dummies that change together are one change
        changes = (change for change in self._changes() if not change[-1])
        asked = [row for row, _ in {(row, groups.get(name, name)) for row, name, *_ in changes}]
        before, after = self._probabilities.of(self)
        ids = {"subject_id": self.subject_ids, "commitment_id": self.commitment_ids}
        columns = {name: values.array for name, values in ids.items() if values is not None} | {
            "status": self.status.array,
            "reason": self.reason.array,
            "changes": np.where(self.found, self._sentences(len(self)), ""),
            "n_changes": np.bincount(np.array(asked, dtype=int), minlength=len(self)),
            "cost": self.cost.array,
            "durability": self.durability.array,
            "probability_before": before,
            "probability_after": after,
        }
        return pd.DataFrame(columns, index=self.status.index)

    def to_text(self, *, wording: Wording | None = None) -> pd.Series:
        """Say in plain words what each person should do, or why there is no advice.

        Parameters
        ----------
        wording : Wording or None
            In place of the model's own. With neither, columns keep their names.
        """
        worded = self if wording is None else replace(self, _wording=as_wording(wording))
        return pd.Series(worded._sentences(len(self)), self.status.index, name="advice")

    def to_json(self, path: str | Path | None = None) -> str:
        """Return strict JSON, a record per row with exact values.

        Parameters
        ----------
        path : path or None
            A file to write it to as well.
        """
        by_option = [option._records() for option in self.options]
        records = [
            {"index": label, **first, **({"alternatives": others} if others else {})}
            for label, first, *others in zip(self.status.index.tolist(), *by_option, strict=True)
        ]
        if self.commitment_ids is not None:
            for record, commitment_id in zip(records, self.commitment_ids, strict=True):
                record["commitment_id"] = commitment_id
        return written(strict_json(records), path)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def _steps(self, wording: Wording | None, n_rows: int | None = None) -> list[list[str]]:
        rules, describe = self._rules, wording.change if wording else describe_change
        steps: list[list[str]] = [[] for _ in range(len(self))[:n_rows]]
        switches: dict[tuple[int, tuple[Hashable, ...]], dict[bool, Hashable]] = {}
        for row, name, current, advised, _, follows in self._changes(n_rows):
            if name in rules.groups:
                switches.setdefault((row, rules.groups[name]), {})[bool(advised)] = name
                continue
            words = describe(name, current, advised)
            if name in rules.constraints.categorical:  # a code is no higher than another
                words = f"change {words.partition(' ')[2]}"
            steps[row].append(f"which will {words}" if follows else words)
        for (row, dummies), turned in switches.items():
            switch = as_wording(wording)._switch(dummies, turned.get(False), turned.get(True))
            steps[row].insert(0, switch)
        return steps

    def _sentences(self, n_rows: int) -> list[str]:
        steps = self._steps(self._wording, n_rows)
        return [
            "; ".join(words) or ": ".join(filter(None, (status.replace("_", " "), reason)))
            for words, status, reason in zip(steps, self.status, self.reason, strict=False)
        ]

    def _records(self) -> list[dict[str, Any]]:
        columns = zip(*(getattr(self, name) for name in _PER_ROW), strict=True)
        records = [
            {**dict(zip(_PER_ROW, values, strict=True)), "changes": []} for values in columns
        ]
        for row, name, current, advised, cost, follows in self._changes():
            change = {
                "feature": name,
                "current": current,
                "advised": advised,
            }
            records[row]["changes"].append({**change, "cost": cost, "follows": follows})
        return records

    def _changes(
        self, n_rows: int | None = None
    ) -> Iterator[tuple[int, Hashable, Any, Any, float, bool]]:
        """Yield the changes of the first rows: position, column, both values, cost, and follows."""
        rows = np.flatnonzero(self.found[:n_rows])
        frames = self._before_and_after
        changes = Changes(self._rules, *(columns_of(frame[: len(rows)]) for frame in frames))
        for name in sorted(changes.changed, key=self._rules.computed.__contains__):
            costs, follows = changes.cost_by_column(name), name in self._rules.computed
            current, advised = columns_of(self.applicants[[name]])[name], self._answers[name]
            for k in np.flatnonzero(changes.changed[name]):
                yield int(rows[k]), name, current[rows[k]], advised[k], float(costs[k]), follows


@dataclass(frozen=True)
class _Probabilities:
    """The model is asked only when a table is wanted, since each call costs as much as a search."""

    model: Model | None = None
    label: Any = None
    known: tuple[np.ndarray, np.ndarray] | None = None

    def of(self, advice: Advice) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's probability as it is, and as advised. NaN where there is none."""
        if self.known is not None:
            return self.known
        before, after = np.full((2, len(advice)), np.nan)
        if self.model is not None and self.model.has_probabilities and len(advice):
            before = self.model.scores(advice.applicants, self.label)
            if advice.found.any():
                after[advice.found] = self.model.scores(advice.counterfactuals, self.label)
        return before, after
