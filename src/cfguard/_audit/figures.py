"""The geometry of plots and the text of tables. The templates draw them, so text stays text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfguard._audit.findings import Dots, Exhibit, Lines
from cfguard._tables.groups import SMALL_GROUP
from cfguard._values import as_floats, as_python

MOST_DOTS, MOST_PANELS, MOST_LINES, LONGEST_TEXT = 15, 12, 5, 120


@dataclass(frozen=True)
class Scale:
    """Maps values to positions from 0 to 100."""

    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]

    @classmethod
    def around(cls, values: np.ndarray, percent: bool) -> "Scale":
        """Cover the values with about four round steps."""
        known = values[np.isfinite(values)]
        low, high = (known.min(), known.max()) if len(known) else (0, 1)
        span = max(high - low, 0.02 if percent else 1e-9 * abs(high)) or 1
        steps = 10 ** np.floor(np.log10(span / 4)) * np.array([1, 2, 2.5, 5, 10])
        step = steps[steps >= span / 4 * 0.999][0]
        first = np.floor(low / step + 1e-9)
        marks = np.arange(first, max(np.ceil(high / step - 1e-9), first + 1) + 1) * step + 0.0
        labels = [f"{100 * mark:.4g}%" if percent else f"{mark:.4g}" for mark in marks]
        positions = np.linspace(0, 100, len(marks)).round(1).tolist()
        return cls(marks[0], marks[-1], tuple(zip(positions, labels, strict=True)))

    def at(self, value: float) -> float | None:
        if not np.isfinite(value):
            return None
        return round(float(np.clip((value - self.low) / (self.high - self.low), 0, 1)) * 100, 1)


@dataclass(frozen=True)
class Figure:
    """An exhibit, ready to draw. `omitted` counts the rows that the page has no room for."""

    name: str
    title: str
    kind: str
    panels: list[dict[str, Any]]
    legend: str
    header: list[str]
    rows: list[list[str]]
    omitted: int


def figure_of(exhibit: Exhibit, raised: pd.DataFrame, most_rows: int) -> Figure:
    """Lay out an exhibit, marking the rows that the `raised` findings are about."""
    table, plot = exhibit.table.reset_index(drop=True), exhibit.plot
    kind, panels, legend = "table", [], ""
    if isinstance(plot, Dots):
        marked = table.assign(is_marked=_marked(table, raised))
        kind, panels = "dots", _dot_panels(marked, plot, exhibit.percent, min(MOST_DOTS, most_rows))
        legend = _legend(marked, plot)
    elif isinstance(plot, Lines):
        kind, panels = "lines", _line_panels(table, plot, exhibit.percent)
    shown = table.drop(columns="p", errors="ignore").dropna(axis=1, how="all").head(most_rows)
    rows = [[_text(value, exhibit.percent) for value in row] for row in shown.itertuples(False)]
    header = [_short(name).replace("_", " ") for name in shown]
    return Figure(
        exhibit.name, exhibit.title, kind, panels, legend, header, rows, len(table) - len(shown)
    )


def _marked(table: pd.DataFrame, raised: pd.DataFrame) -> np.ndarray:
    if "flagged" in table:
        return table["flagged"].to_numpy(bool)
    keys = [
        key
        for key in ("attribute", "group", "feature")
        if key in table and table[key].notna().all()
    ]
    if "group" not in keys:
        return np.zeros(len(table), dtype=bool)
    named = set(raised[keys].itertuples(False, None))
    return np.array([row in named for row in table[keys].astype(str).itertuples(False, None)])


def _legend(table: pd.DataFrame, plot: Dots) -> str:
    parts = ["Bars are 95% intervals."] if "low" in table else []
    if isinstance(plot.reference, str):
        parts.append(f"Dashed line: {plot.reference.replace('_', ' ')}.")
    if "status" in table and (table["status"] == "small").any():
        parts.append("* Rests on few people.")
    if "status" in table and (table["status"] == "withheld").any():
        parts.append("Withheld: too few people to show.")
    if table["is_marked"].any():
        parts.append("Red: worse than chance explains.")
    return " ".join(parts)


def _split(table: pd.DataFrame, panel: str | None) -> list[tuple[Any, pd.DataFrame]]:
    return [("", table)] if panel is None else list(table.groupby(panel, sort=False))


def _dot_panels(table: pd.DataFrame, plot: Dots, percent: bool, most: int) -> list[dict[str, Any]]:
    table = table.assign(**{side: table.get(side, np.nan) for side in ("low", "high")})
    line = table[plot.reference] if isinstance(plot.reference, str) else plot.reference
    table = table.assign(line=np.nan if line is None else line)
    parts = _split(table, plot.panel)
    if len(parts) > MOST_PANELS:
        parts = sorted(parts, key=lambda part: not part[1]["is_marked"].any())[:MOST_PANELS]
    chosen = [(title, _most_telling(rows, most), len(rows)) for title, rows in parts]
    common = _scale(pd.concat([rows for _, rows, _ in chosen]), percent)
    panels = []
    for title, rows, n_rows in chosen:
        scale = common if percent else _scale(rows, percent)
        dots = [
            {
                "label": _short(row[plot.label]),
                "text": _value_text(row, percent),
                "marked": row["is_marked"],
            }
            | {part: scale.at(row[part]) for part in ("value", "low", "high")}
            for row in rows.to_dict("records")
        ]
        panels.append(
            {
                "title": _short(str(title).replace("_", " ") if plot.panel == "metric" else title),
                "dots": dots,
                "ticks": scale.ticks,
                "line": scale.at(rows["line"].iloc[0]),
                "omitted": n_rows - len(rows),
            }
        )
    return panels


def _most_telling(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Keep the marked rows, and then the largest groups or else the first rows, in their order."""
    keys = [key for key in ("is_marked", "n") if key in rows]
    return rows.sort_values(keys, ascending=False, kind="stable").head(most).sort_index()


def _scale(rows: pd.DataFrame, percent: bool) -> Scale:
    # A tiny group's interval runs off the plot, so that it doesn't squeeze all the others.
    sure = rows[rows["n"] >= SMALL_GROUP] if "n" in rows else rows
    columns = [rows["value"], rows["line"], sure["low"], sure["high"]]
    origin = [0.0] if rows["line"].isna().all() else []
    return Scale.around(np.concatenate([*map(as_floats, columns), origin]), percent)


def _value_text(row: dict[str, Any], percent: bool) -> str:
    status = row.get("status", "ok")
    if status in ("undefined", "withheld"):
        return str(status)
    return _text(row["value"], percent) + ("*" if status == "small" else "")


def _line_panels(table: pd.DataFrame, plot: Lines, percent: bool) -> list[dict[str, Any]]:
    panels = []
    for title, rows in _split(table.dropna(subset=[plot.x, plot.y]), plot.panel)[:MOST_PANELS]:
        xs, ys = (np.append(as_floats(rows[name]), [0] * percent) for name in (plot.x, plot.y))
        if plot.diagonal:
            xs = ys = np.concatenate([xs, ys, [1] * percent])
        across, up = Scale.around(xs, percent), Scale.around(ys, percent)
        lines = [
            (
                _short(name),
                [(across.at(x), up.at(y)) for x, y in points[[plot.x, plot.y]].to_numpy()],
                name not in plot.unjoined,
            )
            for name, points in _split(rows, plot.series)[:MOST_LINES]
        ]
        axes = {"across": across.ticks, "up": up.ticks, "diagonal": plot.diagonal}
        axes |= {"x": plot.x.replace("_", " "), "y": plot.y.replace("_", " ").replace("auc", "AUC")}
        panels.append({"title": _short(title), "lines": lines} | axes)
    return panels


def _text(value: Any, percent: bool) -> str:
    value = as_python(value)
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, float):
        if percent:
            return f"{value:z.1%}"
        return f"{value:z.2f}" if 0.1 <= abs(value) < 1e3 else f"{value:z.2g}"
    return f"{value:,}" if type(value) is int else _short(value)


def _short(value: Any) -> str:
    text = str(value)
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "\N{HORIZONTAL ELLIPSIS}"
