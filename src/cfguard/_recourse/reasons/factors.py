"""What can be a reason: a column, a category's dummies, or a group that the user named."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfguard._applicant_wording import Wording, require_known
from cfguard._constraints.kinds import Kinds
from cfguard._constraints.rules import Rules
from cfguard._constraints.spread import is_no_answer
from cfguard._recourse.reasons.reference import N_PARTS, TYPICAL, Reference, is_graded
from cfguard._tables.frames import require_columns
from cfguard._values import as_python
from cfguard._wording import name_of_dummies

# A level is an ordinary one if it fills this many parts of the reference, as one of 1 in 16 does.
FEWEST_PARTS = 2


@dataclass(frozen=True, eq=False)
class Factor:
    """Columns that are swapped together. The arrays have an entry for each distinct swap."""

    name: Hashable
    columns: tuple[Hashable, ...]
    places: np.ndarray  # where in the reference its values are
    shares: np.ndarray  # of the applicants for whom it stands
    ordinary: np.ndarray  # whether it is a typical amount or a common level
    amounts: np.ndarray  # its value if that is one real amount, and else NaN
    better: int  # 1 or -1 for one amount whose better way is known
    special: tuple[float, ...]  # the codes of one amount
    precedence: int  # among factors that each decide alone: 2 if immutable, 1 for a category


def named_columns(kinds: Kinds, wording: Wording) -> dict[Hashable, tuple[Hashable, ...]]:
    """Return each factor's columns, in the order of the table. The wording must fit the table."""
    columns = kinds.schema.columns
    owners: dict[Hashable, Hashable] = {}
    for name, members in wording.groups.items():
        require_columns(members, columns, f"Wording(groups={{{name!r}: ...}})")
        if name in columns and name not in members:
            raise ValueError(f"The group {name!r} has the name of another column. Rename it.")
        owners |= {each: name for member in members for each in kinds.groups.get(member, [member])}
    for dummies in (group for group in kinds.constraints.one_hot if group[0] not in owners):
        stem = name_of_dummies(dummies)
        is_free = stem not in columns and stem not in owners.values()
        owners |= dict.fromkeys(dummies, stem if is_free else ", ".join(map(str, dummies)))
    named: dict[Hashable, tuple[Hashable, ...]] = {}
    for column in columns:
        owner = owners.get(column, column)
        named[owner] = (*named.get(owner, ()), column)
    require_known(wording, columns, named)
    return named


def factors_of(
    rules: Rules,
    reference: Reference,
    named: Mapping[Hashable, tuple[Hashable, ...]],
    sensitive: Collection[Hashable] = (),
) -> list[Factor]:
    fixed, factors = {*rules.constraints.immutable, *sensitive}, []
    for name, members in named.items():
        if not (columns := tuple(each for each in members if each in reference.values)):
            continue
        swaps = list(zip(*(map(as_python, reference.values[c]) for c in columns), strict=True))
        parts, distinct = Counter(swaps[:TYPICAL]), list(dict.fromkeys(swaps))
        is_category = not any(
            is_graded(rules, each) or rules.schema.columns[each].kind == "other" for each in columns
        )
        is_amount = len(columns) == 1 and is_graded(rules, columns[0])
        ordinary = [
            swap == swaps[TYPICAL] or (is_category and parts[swap] >= FEWEST_PARTS and _tells(swap))
            for swap in distinct
        ]
        factors.append(
            Factor(
                name,
                columns,
                np.array([swaps.index(swap) for swap in distinct]),
                np.array([parts[swap] / N_PARTS for swap in distinct]),
                np.array(ordinary),
                np.array(
                    [_amount(rules, columns[0], s[0]) if is_amount else np.nan for s in distinct]
                ),
                (rules.better(columns[0]) or 0) if is_amount else 0,
                tuple(rules.special(columns[0])) if is_amount else (),
                int(is_category) if fixed.isdisjoint(columns) else 2,
            )
        )
    return factors


def _amount(rules: Rules, column: Hashable, value: Any) -> float:
    return np.nan if value is None or value in rules.special(column) else value


def _tells(swap: tuple[object, ...]) -> bool:
    return not any(value is None or is_no_answer(value) for value in swap)
