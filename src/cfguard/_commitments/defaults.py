"""The regions that follow from a model's constraints."""

import math
from collections.abc import Hashable

from cfguard._commitments.regions import Tolerance
from cfguard._constraints.relations import Linked
from cfguard._constraints.rules import Rules
from cfguard._constraints.spread import Spread

DRIFT_SHARE = 0.05
DRIFT_RANGE = 0.10


def tolerance_of(rules: Rules) -> dict[Hashable, Tolerance]:
    """How each column is judged when a person comes back."""
    linked = {r.column for r in rules.constraints.relations if isinstance(r, Linked)}
    tolerance = {}
    for name, column in rules.schema.columns.items():
        amount, follows = rules.constraints.tolerance.get(name), name in rules.computed
        if amount is None and follows and name not in linked:
            amount = math.inf  # its inputs are judged, and they decide it
        if not rules.is_amount(name):
            tolerance[name] = Tolerance(False, float(amount or 0), order=rules.orders.get(name))
        elif amount is None:
            most = DRIFT_RANGE * _span(rules.spread(name))
            tolerance[name] = Tolerance(
                True,
                most,
                DRIFT_SHARE,
                column.whole,
                follows=follows,
                direction=rules.direction(name),
            )
        else:
            tolerance[name] = Tolerance(True, float(amount), None, column.whole, follows=follows)
    return tolerance


def _span(spread: Spread) -> float:
    return spread.high - spread.low if spread.high > spread.low else spread.scale
