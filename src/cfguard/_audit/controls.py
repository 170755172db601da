"""Which groups may serve as the control group, with which the others are compared."""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np

from cfguard._constraints.spread import is_no_answer
from cfguard._tables.groups import SMALL_GROUP, Groups, intersect, label_of
from cfguard._wording import did_you_mean, shorten

# A sizable group has this share of the rows, and is not small.
SIZABLE = 0.02
# Forms word a withheld group in many ways. In another column, "declined" may well be an answer.
_WITHHELD = re.compile(
    r"\W*(unk)?\W*$|.*\b(missing|unknown|undisclosed|unspecified|unreported|declined?"
    r"|refused|prefer not|no answer"
    r"|not (provided|reported|available|applicable|stated|specified|disclosed|known|given))\b",
    re.IGNORECASE,
)


def is_stated(label: str) -> bool:
    """Whether a label names a group, and not the lack of an answer."""
    return not (is_no_answer(label) or _WITHHELD.match(label.replace("_", " ")))


def read_controls(
    attributes: Sequence[Groups], control_groups: Mapping[Hashable, Hashable] | None
) -> tuple[tuple[Groups, ...], dict[str, tuple[str, ...]]]:
    """Return the attributes' intersections, and the labels that may be the control of each split.

    The intersections are each pair of attributes, and all of them together, unless too finely
    split. One may be the control only if each of its parts may.
    """
    named = _read_named(attributes, control_groups)
    allowed = {
        groups.name: np.array(
            [
                label == named[groups.name] if groups.name in named else is_stated(label)
                for label in groups.labels
            ]
        )
        for groups in attributes
    }
    controls = {groups.name: _sizable(groups, allowed[groups.name]) for groups in attributes}
    intersections = []
    for parts in [*combinations(attributes, 2), *([attributes] if len(attributes) > 2 else [])]:
        with suppress(ValueError):
            joint = intersect(parts)
            members = np.unique(joint.codes, return_index=True)[1]
            by_part = [allowed[part.name][part.codes[members]] for part in parts]
            intersections.append(joint)
            controls[joint.name] = _sizable(joint, np.all(by_part, axis=0))
    return tuple(intersections), controls


def least_sizable(groups: Groups) -> float:
    return max(SMALL_GROUP, SIZABLE * len(groups.codes))


def _sizable(groups: Groups, allowed: np.ndarray) -> tuple[str, ...]:
    """Keep the allowed groups that are sizable or, if none is, the largest."""
    sizes = groups.sizes * allowed
    least = max(min(least_sizable(groups), sizes.max()), 1)
    return tuple(label for label, size in zip(groups.labels, sizes, strict=True) if size >= least)


def _read_named(
    attributes: Sequence[Groups], control_groups: Mapping[Hashable, Hashable] | None
) -> dict[str, str]:
    labels = {groups.name: groups.labels for groups in attributes}
    if not isinstance(control_groups, Mapping | None):
        first = attributes[0]
        largest = first.labels[np.argmax(first.sizes * list(map(is_stated, first.labels)))]
        raise TypeError(
            "control_groups must map an attribute to one of its groups, with which the others are "
            f"compared, as in {{{first.name!r}: {largest!r}}}."
        )
    named = {str(name): label_of(group) for name, group in (control_groups or {}).items()}
    require_attributes(list(named), attributes, "control_groups")
    for name, label in named.items():
        if label not in labels[name]:
            hint = did_you_mean(label, labels[name], f"Its groups are {shorten(labels[name])}.")
            raise ValueError(f"control_groups names {label!r}, which is no group of {name}. {hint}")
    return named


def require_attributes(names: Sequence[str], attributes: Sequence[Groups], option: str) -> None:
    known = [groups.name for groups in attributes]
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known, f"They are {shorten(known)}.")
            raise ValueError(f"{option} names {name!r}, which is no sensitive feature. {hint}")
