"""The handle through which users reach a ledger."""

import secrets
from collections.abc import Hashable, Iterable
from os import PathLike
from pathlib import Path
from typing import Self

import pandas as pd

from cfguard._commitments.cohorts import Commitments
from cfguard._commitments.terms import require_indicator
from cfguard._ledger import (
    amending,
    chain,
    database,
    queries,
    records,
    scrubbing,
    transfer,
    views,
)
from cfguard._ledger.address import Address
from cfguard._ledger.records import Moment
from cfguard._ledger.subjects import SubjectIds, subject_keys
from cfguard._tables.groups import Bands
from cfguard._times import When
from cfguard._validation import as_number

Location = str | PathLike[str]


class Ledger:
    """An append-only, hash-chained record of commitments, on SQLite or PostgreSQL.

    The object is only an absolute address. It holds no connection and no password, so it can be
    cloned, pickled and shared among threads. Methods that take `as_of` read or write history as of
    that time; without it, the time is now and everything recorded counts.

    Parameters
    ----------
    path_or_url : path, or "postgresql://user@host/database"
        A ledger that exists. `Ledger.create` starts a new one.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from cfguard import Constraints, Ledger, RecourseClassifier
    >>> X, y = pd.DataFrame({"savings": [0, 10, 20, 30, 40, 50]}), [0, 0, 0, 1, 1, 1]
    >>> ledger = Ledger.create("commitments.db")
    >>> model = RecourseClassifier(
    ...     LogisticRegression(), favorable_label=1, constraints=Constraints(), ledger=ledger
    ... ).fit(X, y)
    >>> advice = model.issue(X[:2], subject_ids=["ann", "bo"])
    >>> ledger.commitments()["status"].tolist()
    ['open', 'open']
    >>> ledger.commitment(1).subject_id, len(ledger.in_force())
    ('ann', 2)
    >>> ledger.owed_by("advice")["owed"].to_dict()
    {'savings': 2}

    One person comes back, and the other's commitment is withdrawn:

    >>> decisions = model.decide(advice.counterfactuals[:1], subject_ids=["ann"])
    >>> ledger.returns()["reason"].tolist(), ledger.uces()["uces"].tolist()
    (['honored'], [0])
    >>> ledger.withdraw(2, reason="The application was fraudulent.")
    >>> ledger.summary()["withdrawn"]
    1

    Erasure removes a person's values, and the history still verifies:

    >>> head = ledger.head()
    >>> ledger.erase("ann")
    1
    >>> ledger.verify(head) == ledger.head()
    True

    An export restores to the same ledger:

    >>> head = ledger.export("commitments.jsonl")
    >>> Ledger.restore("commitments.jsonl", "copy.db").head() == head
    True
    """

    def __init__(self, path_or_url: Location) -> None:
        self.address = Address.parse(path_or_url)
        self.head()

    @classmethod
    def create(cls, path_or_url: Location, *, exist_ok: bool = False) -> Self:
        """Start a new ledger. A SQLite file is made readable by its owner only.

        Parameters
        ----------
        path_or_url : path or URL
            The SQLite file to create, or a PostgreSQL database to create the tables in.
        exist_ok : bool
            Open a ledger that is there already, instead of raising `LedgerExistsError`.
        """
        with database.creating(Address.parse(path_or_url), exist_ok=exist_ok) as connection:
            if connection is not None:
                event = chain.Event(connection, "created")
                event.document({"ledger": secrets.token_hex(16)})
                event.close()
        return cls(path_or_url)

    @classmethod
    def restore(cls, export: Location, path_or_url: Location) -> Self:
        """Make a new ledger from a file that `export` wrote, on either database, and verify it.

        Parameters
        ----------
        export : path
            The file that `export` wrote.
        path_or_url : path or URL
            Where to make the new ledger. There must be none there yet.
        """
        with open(export, "rb") as file:
            header = transfer.read_header(file)
            with database.creating(Address.parse(path_or_url), exist_ok=False) as connection:
                assert connection is not None
                transfer.restore(connection, file, header)
        return cls(path_or_url)

    def __repr__(self) -> str:
        return f"Ledger({self.address.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ledger) and self.address == other.address

    def __hash__(self) -> int:
        return hash(self.address)

    def __sklearn_clone__(self) -> Self:
        return self

    def summary(self, as_of: When = None) -> dict[str, int | str | dict[str, float]]:
        """Count commitments by status, returns, overrides and UCEs, with the latest readings.

        Parameters
        ----------
        as_of : time, default now
            Read the ledger as it stood at this time.
        """
        with database.reading(self.address) as connection:
            return views.summary(connection, Moment.of(as_of))

    def commitments(
        self, as_of: When = None, *, subject_id: SubjectIds | None = None
    ) -> pd.DataFrame:
        """List the commitments of everyone, or of one or more subjects.

        `status` is "open", "expired", "redeemed", "superseded" (the person redeemed another),
        "withdrawn" or "erased". An open commitment is `owed` while its `ticket` is below the
        `promised_rate` in force.

        Parameters
        ----------
        as_of : time, default now
            Read the ledger as it stood at this time.
        subject_id : ID or list of IDs, optional
            List only these people's commitments.
        """
        moment = Moment.of(as_of)
        which = queries.ALL if subject_id is None else queries.of_subjects(subject_keys(subject_id))
        with database.reading(self.address) as connection:
            return views.commitments_frame(connection, records.load(connection, moment, which))

    def commitment(self, commitment_id: int, as_of: When = None) -> views.Commitment:
        """Return one commitment in full, with its terms and its region.

        Parameters
        ----------
        commitment_id : int
            Its number, as in `Advice.commitment_ids`.
        as_of : time, default now
            Read the ledger as it stood at this time.
        """
        ids = amending.as_commitment_ids([commitment_id])
        with database.reading(self.address) as connection:
            return views.commitment(
                connection, amending.load_known(connection, Moment.of(as_of), ids)
            )

    def in_force(self, as_of: When = None, *, owed_only: bool = True) -> Commitments:
        """Load the open commitments that are owed under the terms in force, or all open ones.

        Parameters
        ----------
        as_of : time, default now
            Read the ledger as it stood at this time.
        owed_only : bool
            False also loads the open commitments that are not owed at present.
        """
        held, moment, head = self._load_open(as_of)
        wanted = held.keep(held.arrays["owed"]) if owed_only else held
        return Commitments(wanted.cohorts(), moment.time, head)

    def _load_open(self, as_of: When) -> tuple[records.Records, Moment, str]:
        moment = Moment.of(as_of)
        with database.reading(self.address) as connection:
            return records.load(connection, moment, queries.OPEN), moment, chain.head(connection)

    def owed_by(
        self, columns: Hashable | list[Hashable], as_of: When = None, *, bands: Bands | None = None
    ) -> pd.DataFrame:
        """Count, by group, the open commitments (`n`), those `owed`, and their share (`rate`).

        Parameters
        ----------
        columns : column or list of columns
            Columns of X, sensitive features recorded at issue, or "advice" for the kind of advice.
        as_of : time, default now
            Read the ledger as it stood at this time.
        bands : dict of column to edges, optional
            Where to cut an amount into groups, as in ``{"age": [30, 50]}``. By default, at its
            quartiles.
        """
        held, moment, head = self._load_open(as_of)
        owed = held.rows["id"][held.rows["owed"]]
        return views.owed_by(Commitments(held.cohorts(), moment.time, head), owed, columns, bands)

    def returns(self, as_of: When = None, *, commitment_id: int | None = None) -> pd.DataFrame:
        """List the returns that `decide` recorded, each with its `reason` and its `case`.

        The case, from 1 to 8, says whether the person changed, whether the model did, and whether
        the model approves.

        Parameters
        ----------
        as_of : time, default now
            Read the ledger as it stood at this time.
        commitment_id : int, optional
            List only the returns under this commitment.
        """
        number = None if commitment_id is None else amending.as_commitment_ids([commitment_id])[0]
        with database.reading(self.address) as connection:
            return views.returns_frame(connection, Moment.of(as_of), number)

    def uces(self, as_of: When = None, *, freq: str = "M") -> pd.DataFrame:
        """Count unfortunate counterfactual events by period.

        A UCE is a person who met their commitment and whom a changed model refused, whether or not
        `decide` overrode it.

        Parameters
        ----------
        as_of : time, default now
            Read the ledger as it stood at this time.
        freq : str
            The period, as pandas names it: "W", "M", "Q" or "Y", for example.
        """
        return views.uces_over_time(self.returns(as_of), freq)

    def indicators(self, as_of: When = None) -> pd.DataFrame:
        """List the recorded readings of every indicator, oldest first.

        Parameters
        ----------
        as_of : time, default now
            Read the ledger as it stood at this time.

        Examples
        --------
        >>> from cfguard import Ledger
        >>> ledger = Ledger.create("commitments.db")
        >>> ledger.record_indicator("unemployment", 9.1, as_of="2025-04-01")
        >>> ledger.indicators()["value"].tolist(), len(ledger.indicators(as_of="2025-03-01"))
        ([9.1], 0)
        """
        with database.reading(self.address) as connection:
            return views.readings_frame(connection, Moment.of(as_of))

    def record_indicator(
        self, name: str, value: float, *, source: str | None = None, as_of: When = None
    ) -> None:
        """Record a reading of an indicator, which stands until a later one.

        Parameters
        ----------
        name : str
            The indicator, as a `Condition` names it.
        value : float
            The reading.
        source : str, optional
            Where an auditor can check it.
        as_of : time, default now
            When the reading takes effect.

        Examples
        --------
        >>> from cfguard import Ledger
        >>> ledger = Ledger.create("commitments.db")
        >>> ledger.record_indicator("unemployment", 9.1, source="monthly bulletin")
        >>> ledger.summary()["indicators"]
        {'unemployment': 9.1}
        """
        require_indicator(name)
        reading = as_number(value, f"The reading of {name!r}")
        with database.writing(self.address) as connection:
            origin = None if source is None else str(source)
            amending.record_reading(connection, name, reading, origin, Moment.of(as_of))

    def withdraw(
        self, commitment_ids: int | Iterable[int], *, reason: str, as_of: When = None
    ) -> None:
        """End one or more open commitments.

        From then on `decide` never redeems them, whatever its `as_of`.

        Parameters
        ----------
        commitment_ids : int or list of int
            The commitments to end.
        reason : str
            Why they end. It is recorded with them.
        as_of : time, default now
            The time of the withdrawal. One that is more than 14 hours ahead gives notice: the
            commitments stay open until then. Any other takes effect at once.
        """
        if not (isinstance(reason, str) and reason.strip()):
            raise ValueError(f"reason is {reason!r}. Say in words why the commitment ends.")
        ids = amending.as_commitment_ids(commitment_ids)
        with database.writing(self.address) as connection:
            amending.withdraw(connection, ids, reason, Moment.of(as_of))

    def erase(self, subject_id: SubjectIds) -> int:
        """Remove the ID and values of one or more people, and return how many commitments they had.

        Their commitments end, and the chain stays verifiable. The whole ledger is rewritten, so
        erase many people in one call.

        Parameters
        ----------
        subject_id : ID or list of IDs
            The people to erase.

        Raises
        ------
        LedgerError
            If copies remain in the database's files, as when another session is reading them or
            this role may not rewrite them. It says what to do. Calling again finishes the
            erasure, and returns 0.
        """
        keys = subject_keys(subject_id)
        with database.writing(self.address) as connection:
            count = amending.erase(connection, keys)
        scrubbing.scrub(self.address)
        return count

    def head(self) -> str:
        """Return the number and hash of the last event. Keep it elsewhere, for `verify`."""
        with database.reading(self.address) as connection:
            return chain.head(connection)

    def verify(self, head: str | None = None) -> str:
        """Raise TamperedError if history was altered, and otherwise return the present head.

        Parameters
        ----------
        head : str, optional
            What `head` returned earlier. Only with it can `verify` tell that the chain was cut
            short, or rewritten with new hashes.
        """
        with database.reading(self.address) as connection:
            return chain.verify(connection, head)

    def export(self, path: Location) -> str:
        """Write the whole ledger as JSON Lines, readable by its owner only. Return its head.

        Parameters
        ----------
        path : path
            The file to write. An earlier export is replaced, and any other content is refused.
        """
        with database.reading(self.address) as connection:
            return transfer.export(connection, Path(path))


def unopened(path_or_url: Location) -> Ledger:
    """Return a Ledger without checking that there is one at the address."""
    ledger = Ledger.__new__(Ledger)
    ledger.address = Address.parse(path_or_url)
    return ledger
