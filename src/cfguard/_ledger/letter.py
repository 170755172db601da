"""The applicant's letter: a commitment in plain words."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

from cfguard import _ledger
from cfguard._applicant_wording import Wording, as_wording
from cfguard._ledger import as_ledger
from cfguard._ledger.opening import LedgerLike
from cfguard._templates.letters import writer
from cfguard._times import When


def letter(
    ledger: LedgerLike,
    commitment_id: int,
    *,
    format: Literal["text", "html"] = "text",
    wording: Wording | None = None,
    outcome: str | None = None,
    labels: Mapping[Hashable, str] | None = None,
    units: Mapping[Hashable, str] | None = None,
    template: str | PathLike[str] | None = None,
    as_of: When = None,
) -> str:
    """Write the letter for one commitment, from what the ledger holds.

    Parameters
    ----------
    ledger : Ledger, path or URL
        The ledger that holds the commitments.
    commitment_id : int
        Its number, as in `Advice.commitment_ids`.
    format : {"text", "html"}
        Plain text, or a self-contained page.
    wording : Wording or None
        Such as `model.wording`. The ledger doesn't hold it.
    outcome, labels, units
        As in `Wording`. Each takes the place of that part of `wording`.
    template : path or None
        A Jinja template in UTF-8, in place of the built-in one. In HTML, every value is escaped.
    as_of : time, default now
        The letter gives the commitment's status and promised rate at this time.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, Ledger, RecourseClassifier, letter
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> ledger = Ledger.create("commitments.db")
    >>> model = RecourseClassifier(
    ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
    ... ).fit(X, y)
    >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
    >>> text = letter(ledger, 1, units={"savings": "${}"})
    >>> print(*(line.strip() for line in text.splitlines() if "savings" in line))
    - Raise savings from $0 to $50
    """
    write, opened = writer("letter", format, template), as_ledger(ledger)
    parts: dict[str, Any] = {"outcome": outcome, "labels": labels, "units": units}
    wording = replace(as_wording(wording), **{k: v for k, v in parts.items() if v is not None})
    is_own = template is not None
    (values,) = _ledger.letter_values(opened, [commitment_id], wording, as_of, keep=is_own)
    if is_own:
        values["commitment"] = opened.commitment(commitment_id, as_of)
    return write(values)
