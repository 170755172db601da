"""A layout as the document that a ledger stores. Format 2 is written, and format 1 is also read.

Every key is spelled out here. Keys and their order are part of the format, and the names of fields
in the code are not.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from cfguard._commitments.coverage import LARGEST, Coverage, OneHot, Points, Tolerance
from cfguard._constraints.relations import AtMost, Ratio
from cfguard._ledger import codec
from cfguard._ledger.layout import Layout, StoredColumn


def layout_document(layout: Layout) -> dict[str, Any]:
    rule = layout.coverage
    return {
        "format": 2,
        "columns": [
            {
                "name": codec.encode(column.name),
                "dtype": column.dtype,
                "tolerance": _tolerance_document(rule.tolerance[column.name]),
                "levels": _encoded(column.levels),
                "ordered": column.ordered,
            }
            for column in layout.columns
        ],
        "rule": {
            "base": rule.base,
            "spendable": rule.spendable,
            "ratios": [_encoded((r.column, *r.inputs, r.scale)) for r in rule.ratios],
            "caps": [_encoded((cap.column, cap.limit, cap.times)) for cap in rule.caps],
            "one_hot": [[_encoded(group.columns), group.fewest] for group in rule.one_hot],
        },
        "attributes": _encoded(layout.attributes),
        "favorable_label": codec.encode(layout.favorable_label),
        "container": layout.container,
        "whole_ids": layout.whole_ids,
    }


def layout_from_document(document: Mapping[str, Any]) -> Layout:
    columns = document["columns"]
    if "format" in document:
        rule = document["rule"]
        coverage = Coverage(
            {column["name"]: _tolerance_from_document(column["tolerance"]) for column in columns},
            ratios=tuple(Ratio(*ratio) for ratio in rule["ratios"]),
            caps=tuple(AtMost(*cap) for cap in rule["caps"]),
            one_hot=tuple(OneHot(tuple(columns), fewest) for columns, fewest in rule["one_hot"]),
            base=rule["base"],
            spendable=rule["spendable"],
        )
    else:
        # The letters of format 1 didn't say that using one commitment ends the others.
        tolerance = {column["name"]: _from_format_1(column["leeway"]) for column in columns}
        coverage = Coverage(tolerance, exclusive=False)
    return Layout(
        columns=tuple(
            StoredColumn(c["name"], c["dtype"], tuple(c["levels"]), c["ordered"]) for c in columns
        ),
        coverage=coverage,
        attributes=tuple(document["attributes"]),
        favorable_label=document["favorable_label"],
        container=document["container"],
        whole_ids=document["whole_ids"],
    )


def _tolerance_document(tolerance: Tolerance) -> dict[str, Any]:
    points = tolerance.points
    return {
        "numeric": tolerance.numeric,
        "order": None if tolerance.order is None else _encoded(tolerance.order),
        "follows": tolerance.follows,
        "amount": codec.encode(tolerance.amount),
        "share": tolerance.share,
        "unit": tolerance.unit,
        "better": tolerance.better,
        "firm": tolerance.firm,
        "low": None if tolerance.low == -LARGEST else tolerance.low,
        "high": None if tolerance.high == LARGEST else tolerance.high,
        "special": _encoded(tolerance.special),
        "choices": _encoded(tolerance.choices),
        "points": points
        and {
            "line": [list(pair) for pair in zip(points.knots, points.heights, strict=True)],
            "levels": [_encoded(pair) for pair in points.by_level.items()],
        },
    }


def _tolerance_from_document(stored: Mapping[str, Any]) -> Tolerance:
    points = None
    if table := stored["points"]:
        knots, heights = zip(*table["line"], strict=True) if table["line"] else ((), ())
        points = Points(knots, heights, dict(table["levels"]))
    return Tolerance(
        numeric=stored["numeric"],
        order=None if stored["order"] is None else tuple(stored["order"]),
        follows=stored["follows"],
        amount=stored["amount"],
        share=stored["share"],
        unit=stored["unit"],
        better=stored["better"],
        firm=stored["firm"],
        low=-LARGEST if stored["low"] is None else stored["low"],
        high=LARGEST if stored["high"] is None else stored["high"],
        special=tuple(stored["special"]),
        choices=tuple(stored["choices"]),
        points=points,
    )


def _from_format_1(leeway: Mapping[str, Any]) -> Tolerance:
    """Keep its meaning: a firm box, with no better side, no range and no codes."""
    return Tolerance(
        numeric=leeway["numeric"],
        order=None if leeway["order"] is None else tuple(leeway["order"]),
        follows=leeway["follows"],
        amount=leeway["amount"],
        share=leeway["share"],
        unit=int(leeway["whole"]),
        direction=leeway["direction"],
    )


def _encoded(values: Iterable[Any]) -> list[Any]:
    return [codec.encode(value) for value in values]
