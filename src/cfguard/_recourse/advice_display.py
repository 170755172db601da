"""How `Advice` shows in a terminal and in a notebook: the counts, and the first refused rows."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np

from cfguard._wording import count, printable

if TYPE_CHECKING:
    from cfguard._recourse.advice import Advice

STATUSES = ("found", "already_favorable", "not_found", "impossible")
_SHOWN = 10


def as_text(advice: "Advice") -> str:
    shown = _shown(advice)
    lines = [f"  {label}: {text}" for label, text in shown]
    return "\n".join([_headline(advice), *lines, *_footer(advice)])


def as_html(advice: "Advice") -> str:
    cell = '<td style="text-align:left">'
    rows = "".join(
        f"<tr><th>{escape(label)}</th>{cell}{escape(text)}</td></tr>"
        for label, text in _shown(advice)
    )
    return f"<p>{_headline(advice)}</p><table>{rows}</table><p>{'<br>'.join(_footer(advice))}</p>"


def _headline(advice: "Advice") -> str:
    counts = advice.status.value_counts()
    parts = [f"{counts[s]:,} {s.replace('_', ' ')}" for s in STATUSES if s in counts]
    return f"Advice for {count(len(advice), 'row')}: {', '.join(parts) or 'none'}"


def _refused(advice: "Advice") -> np.ndarray:
    return np.flatnonzero(advice.status != "already_favorable")


def _footer(advice: "Advice") -> list[str]:
    if not len(rest := _refused(advice)[_SHOWN:]):
        return []
    reasons = advice.reason.iloc[rest].value_counts().drop("", errors="ignore")
    whys = [f"      for {n:,} of them, {reason}" for reason, n in reasons.items()]
    return [f"  ... and {len(rest):,} more; see to_frame() or to_text()", *whys]


def _shown(advice: "Advice") -> list[tuple[str, str]]:
    rows = _refused(advice)[:_SHOWN]
    by_option = [option._sentences(rows.max(initial=-1) + 1) for option in advice.options]
    shown = []
    for row in rows:
        for number, (option, sentences) in enumerate(zip(advice.options, by_option, strict=True)):
            cost, durability = option.cost.iloc[row], option.durability.iloc[row]
            label = "or" if number else printable(str(advice.status.index[row]))
            share = min(durability, 0.99)  # an estimate must not read as a guarantee
            lasting = f", survives {share:.0%} of retrains" if durability > 0 else ""
            if cost >= 0:
                shown.append((label, f"{sentences[row]} (cost {cost:.3g}{lasting})"))
            elif not number:
                shown.append((label, sentences[row]))
    return shown
