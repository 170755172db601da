"""Gathering errors and warnings into distinct problems: one disparity shows in many checks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# The checks that see one problem, the most direct first, with the title that each gives it when it
# leads. There is one such problem for each attribute. Any other check is a topic of its own.
TOPICS = {
    "use": {
        "direct_use": "Decisions depend on {} itself",
        "similar_people": "Similar people are treated differently by {}",
    },
    "disparity": {
        "four_fifths": "Approvals differ by {}",
        "group_metrics": "Decisions or errors differ by {}",
        "slices": "A slice of the applicants is harmed by {}",
        "scores": "Scores differ by {}",
        "alternatives": "A model with a narrower gap by {} exists",
        "model_families": "A plain model has a narrower gap by {}",
        "step_effects": "Preprocessing widens a gap by {}",
        "seeds": "A gap by {} belongs to this one fit",
        "label_bias": "The training labels differ by {}",
        "proxies": "Other columns stand in for {}",
        "base_rates": "The labels differ by {}",
        "calibration": "Probabilities mean different things by {}",
        "missing_values": "Values are missing unevenly by {}",
        "imputation": "Filled-in values move approvals by {}",
        "information_loss": "Preprocessing loses detail unevenly by {}",
    },
    "recourse": {
        "promises": "Commitments are broken",
        "recourse": "The way to approval differs by {}",
    },
    "explanations": {
        "fairwashing": "The explanations hide the use of {}",
        "local_explanations": "The explanations can't be trusted",
    },
    "validity": {
        "leakage": "A column may leak the target",
        "ranking": "The model has not learned the outcome",
        "class_balance": "One class or decision dominates",
    },
    "sampling": {"sampling": "The data is not a fair sample"},
    "encoding": {"nominal_as_number": "Categories are read as amounts"},
}
_TOPIC_OF = {check: topic for topic, titles in TOPICS.items() for check in titles}
_DIRECTNESS = {check: place for place, check in enumerate(_TOPIC_OF)}
COLUMNS = ["severity", "title", "attribute", "people", "checks"]


def gather(
    findings: pd.DataFrame, attributes: Sequence[str], failed: Sequence[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the problems, numbered from 1 by severity and then harm, and each finding's number."""
    raised = in_order(findings[findings["severity"] != "info"])
    members: dict[tuple[str, Any], list[Any]] = {}
    # An intersection's finding joins the problem of one of its parts, so those come first.
    is_joint = raised["attribute"].notna() & ~raised["attribute"].isin(attributes)
    for row in pd.concat([raised[~is_joint], raised[is_joint]]).itertuples():
        topic = _topic_of(row.check, failed)
        parts = [name for name in attributes if f" & {name} & " in f" & {row.attribute} & "]
        about = None if row.check in ("promises", "nominal_as_number") else row.attribute
        key = next((key for key in members if key[0] == topic and key[1] in parts), (topic, about))
        members.setdefault(key, []).append(row.Index)

    records = [_problem(in_order(findings.loc[rows]), *key) for key, rows in members.items()]
    table = pd.DataFrame(records, columns=COLUMNS).astype({"people": float})
    table = table.sort_values(["severity", "people"], ascending=[True, False], kind="stable")
    numbers = pd.Series(pd.NA, findings.index, "Int64")
    for number, position in enumerate(table.index, start=1):
        numbers[list(members.values())[position]] = number
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="problem")), numbers


def _topic_of(check: str, failed: Sequence[str]) -> str:
    """Name a check's topic. One that broke, or is the user's, is apart from all of the `TOPICS`."""
    return _TOPIC_OF[check] if check in _TOPIC_OF and check not in failed else f"check {check}"


def in_order(findings: pd.DataFrame) -> pd.DataFrame:
    """Sort raised findings: errors first, and then the most direct evidence."""
    directness = [_DIRECTNESS.get(check, len(_DIRECTNESS)) for check in findings["check"]]
    return findings.iloc[np.lexsort([directness, (findings["severity"] != "error").to_numpy()])]


def _problem(findings: pd.DataFrame, topic: str, attribute: str | None) -> dict[str, Any]:
    """Sum up findings that are `in_order`, so that the first leads."""
    lead = findings.iloc[0]
    title = TOPICS.get(topic, {}).get(lead["check"])
    counted = findings.dropna(subset="people")
    # Checks count the same people again, so a group's count is that of its most direct check. The
    # groups of one split are distinct people, and are added up. Those of two splits are not.
    keys = [counted[name].map(str) for name in ("attribute", "group")]
    directness = counted["check"].map(_DIRECTNESS).astype(float).fillna(len(_DIRECTNESS))
    counts = counted["people"].where(directness == directness.groupby(keys).transform("min"))
    totals = counts.groupby(keys).max().groupby(level=0).sum()
    # An intersection has a better-off control, so it counts only where the lead check needs it.
    is_wide = (counted["attribute"] == attribute) & (counted["check"] == lead["check"])
    people = totals[attribute] if is_wide.any() else totals.max()
    # An intersection may lead. It gives the title only if no harm was found to the wider group.
    about = attribute if (counted["attribute"] == attribute).any() else lead["attribute"]
    return {
        "severity": lead["severity"],
        "title": title.format(about) if title else f"The {topic} needs attention",
        "attribute": attribute,
        "people": np.round(people),
        "checks": ", ".join(findings["check"].unique()),
    }
