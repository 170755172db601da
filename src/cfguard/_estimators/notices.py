"""One notice for each refused person: the reasons, and any advice or commitment."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cfguard import _ledger
from cfguard._applicant_wording import Wording
from cfguard._ledger.subjects import Subjects, identity
from cfguard._recourse.advice import Advice
from cfguard._templates.letters import Writer
from cfguard._times import When, as_time
from cfguard._wording import capitalized, day_in_words, printable

if TYPE_CHECKING:
    from cfguard._ledger import Ledger

# Commitments are read and worded this many at a time, to bound memory.
CHUNK = 5000


@dataclass(frozen=True)
class Refusals:
    """A batch of people, who are known by their position in it."""

    index: pd.Index
    refused: np.ndarray  # positions
    reasons: pd.DataFrame  # as from `reasons`, by position
    subjects: Subjects | None
    advice: Advice | None

    def notices(
        self, write: Writer, wording: Wording, open_ledger: Callable[[], "Ledger"], as_of: When
    ) -> pd.Series:
        reasons = defaultdict(list)
        for row, reason in zip(self.reasons.index, self.reasons.to_dict("records"), strict=True):
            reasons[row].append(reason)
        steps = None
        if self.advice is not None and self.advice.commitment_ids is None:
            steps = self.advice._steps(wording)
        shared = {
            "date": day_in_words(as_time(as_of)),
            "outcome": printable(wording.outcome),
            "closing": _paragraphs(wording.closing),
            "searched": self.advice is not None,
            "commitment_id": None,
        }
        texts = []
        for row, commitment in self._commitments(wording, open_ledger, as_of):
            own = {
                "subject_id": self.subjects and printable(self.subjects.keys[row]),
                "reasons": reasons[row],
                "suggestions": list(map(capitalized, steps[row])) if steps else [],
            }
            texts.append(write(shared | own | commitment))
        return pd.Series(texts, self.index[self.refused], dtype=object, name="notice")

    def _commitments(
        self, wording: Wording, open_ledger: Callable[[], "Ledger"], as_of: When
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each refused person, with the values of their commitment's letter or none."""
        if self.advice is None or self.advice.commitment_ids is None or self.subjects is None:
            yield from ((row, {}) for row in self.refused)
            return
        ledger, ids = open_ledger(), self.advice.commitment_ids.to_numpy(int, na_value=0)
        for rows in np.split(self.refused, range(CHUNK, len(self.refused), CHUNK)):
            wanted = ids[rows][ids[rows] > 0].tolist()
            letters = _ledger.letter_values(ledger, wanted, wording, as_of, keep=False)
            by_id = {values["commitment_id"]: values for values in (letters if wanted else ())}
            for row in rows:
                values = by_id.get(ids[row], {})
                own = identity(printable(self.subjects.keys[row]))
                if values and identity(values["subject_id"]) != own:
                    raise ValueError(
                        f"In this model's ledger, commitment {ids[row]} is another person's. Give "
                        "the model the ledger that the advice was issued to."
                    )
                yield row, values


def _paragraphs(text: str) -> list[list[str]]:
    """Split text at its blank lines, and each paragraph into lines that are safe to print."""
    paragraphs = filter(None, re.split(r"\n\s*\n", text.strip()))
    return [[printable(line) for line in paragraph.splitlines()] for paragraph in paragraphs]
