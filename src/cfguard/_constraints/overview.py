"""The table that `levers_` shows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cfguard._constraints.levers import Lever
from cfguard._constraints.rules import Rules

_WAYS = {1: "higher", -1: "lower", 0: "either", None: None}


def overview(rules: Rules) -> pd.DataFrame:
    levers = {name: lever for lever in rules.levers for name in lever.columns}
    rows = [_describe(rules, name, levers.get(name)) for name in rules.schema.columns]
    index = pd.Index(list(rules.schema.columns), name="column", tupleize_cols=False)
    columns = ["role", "better", "scale", "step", "low", "high", "special", "levels"]
    frame = pd.DataFrame(rows, index, columns, dtype=object)
    return frame.astype(dict.fromkeys(("scale", "step", "low", "high"), float))


def _describe(rules: Rules, name: Hashable, lever: Lever | None) -> list[Any]:
    head = [_role(rules, name, lever), _WAYS[rules.better(name)]]
    if rules.is_amount(name):
        usual = rules.scale(name), rules.step(name), *rules.bounds(name)
        return [*head, *usual, tuple(rules.special(name)), ()]
    advisable = getattr(lever, "levels", ()) if name not in rules.groups else ()
    scale = rules.scale(name) if name in rules.orders else 1
    return [*head, scale, np.nan, np.nan, np.nan, (), tuple(level for (level,) in advisable)]


def _role(rules: Rules, name: Hashable, lever: Lever | None) -> str:
    if lever is not None:
        return "reserve" if rules.in_reserve(lever) else "lever"
    if rules.is_frozen(name):
        return "follows" if name in rules.computed else "immutable"
    return "no clear effect" if rules.better(name) is None else "no way to improve"
