"""Random histories, checked against a ledger made of a list and a few comparisons."""

import contextlib
import os
import random
import uuid
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from cfguard import Condition, Ledger, Terms
from ledger_cases import (
    CONSTRAINTS,
    POSTGRES_URL,
    day,
    lender,
    people,
    postgres_schema,
    sqlite_file,
)

EXAMPLES = int(os.environ.get("CFGUARD_TEST_HISTORIES", "8"))
LIFE = 60
SUBJECTS = st.integers(0, 5)
# Real savings end at 100, and 77 is a code for "no data".
CODE, MOST = 77, 100
SAVINGS = [49, 50, 50, 65, MOST, CODE, 10**9]
# Younger counts as better, so only a rise of more than the tolerance of 1 is a drift.
RULES = replace(
    CONSTRAINTS, special={"savings": [CODE]}, better={"savings": "either", "age": "lower"}
)
LEVELS = st.sampled_from([90, 60, 50, 40])


@dataclass
class Promise:
    subject: int
    target: int
    issued: float
    conditional: bool
    ending: str | None = None


class Lending(RuleBasedStateMachine):
    def __init__(self, place, seen):
        super().__init__()
        self.resources, self.seen = contextlib.ExitStack(), seen
        self.ledger = Ledger.create(self.resources.enter_context(place()))
        self.promises, self.redemptions = {}, {}
        self.now, self.crisis = 0, False

    @initialize(level=LEVELS, seed=st.integers())
    def start(self, level, seed):
        self.random = random.Random(seed)
        self.retrain(50)
        self.issue([0, 1], conditional=False)
        self.issue([2, 3, 4], conditional=True)
        self.read_the_news(self.random.random() < 0.5)
        self.retrain(level)

    @rule(level=LEVELS)
    def retrain(self, level):
        self.level, self.model = level, lender(self.ledger, level, constraints=RULES)

    @rule(days=st.sampled_from([0.5, 1, 20, LIFE]))
    def wait(self, days):
        self.now += days

    @rule(crisis=st.booleans())
    def read_the_news(self, crisis):
        self.crisis = crisis
        self.ledger.record_indicator("crisis", crisis, as_of=day(self.now))

    @rule(subjects=st.lists(SUBJECTS, min_size=1, max_size=3), conditional=st.booleans())
    def issue(self, subjects, conditional):
        conditions = [Condition("crisis", above=0)] if conditional else []
        self.model.set_params(terms=Terms(timedelta(days=LIFE), conditions=conditions))
        advice = self.model.issue(
            people([10] * len(subjects)), subject_ids=self.spell(subjects), as_of=day(self.now)
        )
        for subject, number in zip(subjects, advice.commitment_ids, strict=True):
            held = self.promises.setdefault(
                number, Promise(subject, self.level, self.now, conditional)
            )
            assert (held.subject, held.target) == (subject, self.level)
        assert len({(p.subject, p.target, p.conditional) for p in self.open()}) == len(self.open())

    @invariant()
    def after_every_step_people_come_back(self):
        choose = self.random.choice
        rows = [(choose(range(6)), choose(SAVINGS), choose([27, 30, 31, 32])) for _ in range(2)]
        rows += rows[: choose([0, 1])]
        subjects, savings, ages = map(list, zip(*rows, strict=True))
        got = self.model.decide(
            people(savings, ages), subject_ids=self.spell(subjects), as_of=day(self.now)
        )
        redeems = got["reason"].isin(["honored", "override"])
        answers = zip(got["decision"], redeems, redeems & got["retry"], strict=True)
        assert list(answers) == [self.expect(*row) for row in rows]
        overridden = got["decision"] != got["model_decision"]
        assert overridden.equals(got["reason"] == "override")
        self.seen.update(got["reason"])
        owed = [n for n, p in self.promises.items() if self.is_open(p) and self.is_owed(p)]
        assert sorted(self.ledger.in_force(day(self.now)).ids) == sorted(owed)
        statuses = self.ledger.commitments(day(self.now)).set_index("commitment_id")["status"]
        ended = {n: p.ending for n, p in self.promises.items() if p.ending}
        assert statuses[list(ended)].to_dict() == ended
        self.seen.update({"retry": int(got["retry"].sum())})

    @precondition(lambda self: self.open())
    @rule(data=st.data())
    def withdraw(self, data):
        number = data.draw(
            st.sampled_from([n for n, p in self.promises.items() if self.is_open(p)])
        )
        self.ledger.withdraw(number, reason="fraud", as_of=day(self.now))
        self.promises[number].ending = "withdrawn"

    @precondition(lambda self: self.closed_cases())
    @rule(data=st.data())
    def come_back_with_an_earlier_date(self, data):
        """Whoever holds only commitments that were ended gets nothing from any of them."""
        promise = data.draw(st.sampled_from(self.closed_cases()))
        got = self.model.decide(
            people(promise.target, 29),
            subject_ids=self.spell([promise.subject]),
            as_of=day(promise.issued),
        )
        assert got["reason"].item() in ("withdrawn", "already_redeemed")
        assert got["decision"].item() == (promise.target >= self.level)
        self.seen.update(got["reason"])

    @rule(subject=SUBJECTS)
    def erase(self, subject):
        self.ledger.erase(self.spell([subject]))
        self.promises = {n: p for n, p in self.promises.items() if p.subject != subject}
        self.redemptions = {k: when for k, when in self.redemptions.items() if k[0] != subject}

    def spell(self, subjects):
        forms = [str, lambda key: key, lambda key: str(key).upper(), lambda key: key.hex]
        return [self.random.choice(forms)(uuid.UUID(int=0xABC0 + n)) for n in subjects]

    def expect(self, subject, savings, age):
        """Return the decision, whether a commitment gave it, and whether that is a retry."""
        if self.now - self.redemptions.get((subject, savings, age), -9) < 1:
            return True, True, True
        held = [p for p in self.open() if p.subject == subject]
        is_real = savings != CODE and savings <= MOST
        met = [p for p in held if is_real and savings >= p.target and age <= 31]
        approved = savings >= self.level or any(map(self.is_owed, met))
        if met and approved:
            self.redemptions[subject, savings, age] = self.now
            for promise in held:
                promise.ending = "redeemed" if savings >= promise.target else "superseded"
        return approved, bool(met and approved), False

    def closed_cases(self):
        unended = {p.subject for p in self.promises.values() if not p.ending}
        return [p for p in self.promises.values() if p.subject not in unended]

    def is_open(self, promise):
        return not promise.ending and self.now <= promise.issued + LIFE

    def is_owed(self, promise):
        return not (promise.conditional and self.crisis)

    def open(self):
        return list(filter(self.is_open, self.promises.values()))

    def teardown(self):
        with self.resources:
            self.ledger.verify()


@pytest.mark.parametrize("place", [sqlite_file, postgres_schema])
def test_everyone_who_is_due_gets_the_outcome_and_nobody_else(place):
    if place is postgres_schema and not POSTGRES_URL:
        pytest.skip("set CFGUARD_TEST_POSTGRES_URL to test on PostgreSQL")
    seen = Counter()
    options = settings(
        max_examples=EXAMPLES, stateful_step_count=15, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(lambda: Lending(place, seen), settings=options)
    print(seen.total() - seen["retry"], "decisions:", seen)


def test_a_fixed_history_reaches_every_hard_answer():
    """What random histories reach depends on the version of hypothesis, so one is fixed."""
    history = Lending(sqlite_file, seen := Counter())
    history.start(level=90, seed=1)
    history.issue([0, 1, 2], conditional=False)
    for crisis, days in [(True, 1), (False, 1), (False, LIFE)]:
        history.read_the_news(crisis)
        history.wait(days)
        for _ in range(12):
            history.after_every_step_people_come_back()
    assert "superseded" in {promise.ending for promise in history.promises.values()}
    history.teardown()
    assert {"override", "not_owed", "drifted", "unverified", "already_redeemed", "retry"} <= set(
        +seen
    )
