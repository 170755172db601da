"""Recognize a holdout by its content, and pack the decisions on it.

Rows are put in the order of their hashes. So neither dtypes nor the order of rows or columns
matter, and a bit of the baseline can't be tied to a person without that whole holdout.
"""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cfguard._gate.baseline import Decisions, bit_planes
from cfguard._gate.fields import GateFileError
from cfguard._stats.folds import FOLDS
from cfguard._tables.groups import Groups
from cfguard._tables.hashing import mix, row_hashes


@dataclass(frozen=True)
class Holdout:
    """`identity` goes into the baseline; `order` lists the rows as the baseline stores them."""

    identity: dict[str, Any]
    order: np.ndarray

    @classmethod
    def of(
        cls, X: pd.DataFrame, y: Any, weights: np.ndarray, groups: Groups | None = None
    ) -> "Holdout":
        parts = {"X": X}
        if y is not None:
            parts["y"] = pd.DataFrame({"y": y})
        if groups is not None:
            members = pd.Categorical([stable_label(g) for g in groups.labels]).take(groups.codes)
            parts["sensitive_features"] = pd.DataFrame({"g": members})
        if (weights != 1).any():
            parts["sample_weight"] = pd.DataFrame({"w": weights})
        hashes = {name: row_hashes(frame) for name, frame in parts.items()}
        joint = np.zeros(len(X), dtype=np.uint64)
        for rows in hashes.values():
            joint = mix(joint + rows)
        order = np.argsort(joint, kind="stable")
        identity = {
            "rows": len(joint),
            "hash": hashlib.sha256(joint[order].astype("<u8").tobytes()).hexdigest(),
            # Only to say which part has changed.
            "parts": {name: f"{int(rows.sum()):016x}" for name, rows in hashes.items()},
        }
        return cls(identity, order)

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold: the rows are dealt out in their stored order."""
        folds = np.empty_like(self.order)
        folds[self.order] = np.arange(len(folds)) % FOLDS
        return folds

    def pack(self, codes: np.ndarray, classes: list[Any]) -> Decisions:
        ordered = codes[self.order].astype(np.uint16)
        planes = [np.packbits((ordered >> bit) & 1) for bit in range(bit_planes(len(classes)))]
        return {
            "classes": classes,
            "bits": base64.b64encode(np.concatenate(planes).tobytes()).decode(),
        }

    def unpack(self, decisions: Decisions, classes: list[Any]) -> np.ndarray:
        """Return each row's position in `classes`, or -1 for a class that isn't among them."""
        stored = decisions["classes"]
        packed = np.frombuffer(base64.b64decode(decisions["bits"]), dtype=np.uint8)
        codes = np.zeros(len(self.order), dtype=np.intp)
        for bit, plane in enumerate(packed.reshape(bit_planes(len(stored)), -1)):
            codes[self.order] += np.unpackbits(plane, count=len(codes)).astype(np.intp) << bit
        if codes.max() >= len(stored):
            raise GateFileError("The baseline's entry is damaged. Restore it from version control.")
        return np.array([classes.index(c) if c in classes else -1 for c in stored])[codes]


def stable_label(label: str) -> str:
    """A column of True and False names the same groups as one of 1 and 0."""
    return " & ".join({"False": "0", "True": "1"}.get(part, part) for part in label.split(" & "))


def may_be_same_people(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether X is all that differs: the row count, outcomes, groups and weights are as before."""
    return bool(old["rows"] == new["rows"]) and _changed_parts(old, new) == ["X"]


def _changed_parts(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [p for p in old["parts"] | new["parts"] if old["parts"].get(p) != new["parts"].get(p)]


def describe_change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Say how two holdouts differ, if they do."""
    if old["rows"] != new["rows"]:
        return f"it had {old['rows']:,} rows and now has {new['rows']:,}"
    if old["hash"] == new["hash"]:
        return None
    names = {"y": "y (or favorable_label)"}
    if not (parts := _changed_parts(old, new)):
        return "X, y and the groups no longer line up row by row as they did"
    return f"{' and '.join(names.get(part, part) for part in parts)} changed"
