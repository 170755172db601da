"""What each action of `cfguard ledger` does and prints."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from cfguard._cli.ledger import NoMatchError
from cfguard._files import strict_json
from cfguard._ledger import Ledger, codec
from cfguard._ledger.documents import terms_document
from cfguard._ledger.letter import letter
from cfguard._ledger.records import STATUSES
from cfguard._ledger.subjects import identity, subject_keys
from cfguard._wording import count, printable, shorten

_LISTED = ["commitment_id", "subject_id", "status", "owed", "issued_at", "expires_at", "advice"]


def _summary(given: Namespace) -> None:
    ledger = Ledger(given.ledger)
    facts: dict[str, Any] = ledger.summary(given.as_of)
    if given.json:
        print(strict_json(facts))
        return
    indicators = facts.pop("indicators")
    facts |= {f"indicator {printable(name)}": value for name, value in indicators.items()}
    width = max(map(len, facts))
    for name, value in facts.items():
        indent = "  " if name in STATUSES else ""
        shown = value if isinstance(value, str) else f"{value:,}"
        print(f"{indent + name:<{width + 2}}  {shown}")


def _list(given: Namespace) -> None:
    rows = Ledger(given.ledger).commitments(given.as_of, subject_id=given.subject)
    if given.subject is not None and rows.empty:
        raise NoMatchError(f"The ledger has no commitment to the subject {given.subject!r}.")
    if given.status:
        rows = rows[rows["status"] == given.status]
    print(strict_json(_records(rows)) if given.json else _table(rows[_LISTED]))


def _show(given: Namespace) -> None:
    ledger, number = Ledger(given.ledger), given.commitment_id
    returns = ledger.returns(given.as_of, commitment_id=number)
    try:
        found = ledger.commitment(number, given.as_of)
    except ValueError as error:
        hint = f"For a person's commitments, run `cfguard ledger list LEDGER --subject {number}`."
        raise NoMatchError(f"{error} {hint}") from None
    facts = pd.DataFrame([{k: v for k, v in vars(found).items() if k not in ("terms", "region")}])
    if given.json:
        details: dict[str, Any] = {
            "terms": terms_document(found.terms),
            "returns": _records(returns),
        }
        if found.region is not None:
            for key, side in (("refused", found.region.before), ("advised", found.region.after)):
                details[key] = {str(name): codec.encode_column(v)[0] for name, v in side.items()}
        print(strict_json(_records(facts)[0] | details))
        return
    for name, values in facts.drop(columns="most_promised").dropna(axis=1).items():
        print(f"{name:<18} {_cells(values)[0]}")
    if found.region is not None:
        print(f"\n{letter(ledger, number, as_of=given.as_of).rstrip()}")
    if len(returns):
        print(f"\nReturns\n{_table(returns[['at', 'reason', 'case', 'uce']])}")


def _verify(given: Namespace) -> None:
    print(Ledger(given.ledger).verify(given.head))


def _export(given: Namespace) -> None:
    print(Ledger(given.ledger).export(given.file))


def _restore(given: Namespace) -> None:
    if not Path(given.file).exists():
        raise FileNotFoundError(
            f"There is no export at {given.file}. Name the new ledger first, and then the export."
        )
    print(Ledger.restore(given.file, given.ledger).head())


def _erase(given: Namespace) -> None:
    ledger = Ledger(given.ledger)
    stored = ledger.commitments(subject_id=given.subject_ids)["subject_id"]
    known = {identity(str(key)) for key in stored}
    print(f"Erased {count(ledger.erase(given.subject_ids), 'commitment')}.")
    if unknown := [key for key in subject_keys(given.subject_ids) if identity(key) not in known]:
        raise NoMatchError(f"The ledger has no commitment to the subject {shorten(unknown)}.")


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    times = frame.select_dtypes("datetimetz").map(pd.Timestamp.isoformat, na_action="ignore")
    return frame.assign(**times).to_dict("records")


def _cells(values: pd.Series) -> list[str]:
    codes, distinct = pd.factorize(values)
    if values.dtype.kind == "M":
        distinct = distinct.tz_localize(None).strftime("%Y-%m-%d %H:%M:%S")
    texts = [*(printable(value) for value in distinct.tolist()), "-"]
    return [texts[code] for code in codes.tolist()]


def _table(frame: pd.DataFrame) -> str:
    columns = [[str(name), *_cells(values)] for name, values in frame.items()]
    pattern = "  ".join(f"{{:<{max(map(len, column))}}}" for column in columns)
    return "\n".join(pattern.format(*row).rstrip() for row in zip(*columns, strict=True))


ACTIONS: dict[str, Callable[[Namespace], None]] = {
    "summary": _summary,
    "list": _list,
    "show": _show,
    "verify": _verify,
    "export": _export,
    "restore": _restore,
    "erase": _erase,
}
