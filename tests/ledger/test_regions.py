"""Which returns a commitment covers: any file that got better, and nothing absurd."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from cfguard import (
    Ledger,
    letter,
)
from ledger_cases import lender
from region_cases import (
    GRADES,
    NO_DATA,
    TRANSPORTS,
    applicants,
    is_covered,
    issuer,
    read_export,
    with_burden,
)

KEPT = ["honored", "override"]
AMOUNTS = ["income", "debt", "util", "late", "deposit", "value", "age"]


class Issued:
    """Commitments of one model. Each call of `decide` gets a fresh copy of the ledger."""

    def __init__(self, kind, folder):
        self.folder, self.ledger = folder, Ledger.create(folder / "ledger.db")
        self.model, X = issuer(self.ledger, kind), applicants(400, seed=1)[0]
        advice = self.model.issue(X, subject_ids=X.index)
        self.told, self.asked = advice.counterfactuals, advice.regions.asked
        self.asked.index = self.told.index
        self.levers = self.model.levers_
        # Its copy refuses everyone, and takes any value.
        self.judge = lender(None, np.inf, X=applicants(50)[0], column="age", constraints=None)

    def decide(self, back):
        copy = shutil.copy(self.folder / "ledger.db", self.folder / "copy.db")
        return self.judge.set_params(ledger=Ledger(copy)).decide(back, subject_ids=back.index)

    def kept(self, back):
        return self.decide(back)["reason"].isin(KEPT)


@pytest.fixture(scope="module", params=["lr", "hgb"])
def issued(request, tmp_path_factory):
    made = Issued(request.param, tmp_path_factory.mktemp("regions"))
    assert len(made.told) > 100
    return made


@pytest.mark.parametrize("seed", range(3))
def test_a_file_that_is_nowhere_worse_is_covered(issued, seed):
    rng, back = np.random.default_rng(seed), issued.told.copy()
    for name in AMOUNTS:
        lever = issued.levers.loc[name]
        if lever["better"] in ("higher", "lower"):
            end, pick = (
                (lever["high"], np.maximum)
                if lever["better"] == "higher"
                else (lever["low"], np.minimum)
            )
            moved = back[name] + rng.choice([0, 0.1, 1], len(back)) * (end - back[name])
            moved = pick(back[name], moved.round(3 if name == "util" else 0))
            back[name] = moved.where(back[name] != NO_DATA, NO_DATA)
    back["deposit"] = back["deposit"].clip(upper=back["value"] / 2)
    back["grade"] = [rng.choice(GRADES[GRADES.index(grade) :]) for grade in back["grade"]]
    back["job"] = back["job"].where(rng.random(len(back)) < 0.5, "manager")
    assert (back != issued.told).mean(axis=None) > 0.3
    assert issued.kept(with_burden(back)).all()


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e12, -1e12, NO_DATA, np.nan])
def test_no_absurd_value_overrides_the_model(issued, value):
    names = np.resize([*AMOUNTS, "burden"], len(issued.told))
    back = issued.told.astype(dict.fromkeys(names, float))
    for name in set(names):
        back.loc[names == name, name] = value
    changed = ~((back == issued.told) | (back.isna() & issued.told.isna())).all(axis=1)
    got = issued.decide(back)[changed]
    assert len(got) > 100
    assert set(got["reason"]) <= {"drifted", "unverified", "changes_not_made"}
    assert (got["decision"] == got["model_decision"]).all()


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("debt", NO_DATA, "unverified"),
        ("income", 120_010, "unverified"),
        ("income", 120_000, "override"),
        ("deposit", lambda X: X["value"] / 2 + 100, "unverified"),
        ("util", np.nan, "changes_not_made"),
    ],
)
def test_an_asked_change_is_met_only_by_a_real_value(issued, name, value, reason):
    asked = issued.told[issued.asked[name]]
    got = issued.decide(with_burden(asked.assign(**{name: value})))
    assert set(got["reason"]) == {reason}
    assert reason == "override" or set(got["detail"]) == {name}


def test_a_ratio_must_follow_from_its_inputs(issued):
    assert set(issued.decide(issued.told.assign(burden=50.0))["reason"]) == {"drifted"}
    assert issued.kept(issued.told.assign(burden=issued.told["burden"].round(2))).all()


def test_a_setback_counts_only_where_the_rest_makes_up_for_it(issued):
    told = issued.told[(issued.told["late"] == 0) & (issued.told["util"] > 0.6)]
    setback = told.assign(late=2)
    assert len(told) > 5
    assert issued.kept(setback).mean() < 0.2
    assert issued.kept(setback.assign(util=0.0, grade="a")).all()
    assert not issued.kept(setback.assign(util=0.0, grade="a", late=30)).any()
    assert not issued.kept(told.assign(util=0.0, age=told["age"] + 2)).any()


def wandered(told, asked, seed):
    """Let some values become another person's, and others move a little."""
    rng, others = np.random.default_rng(seed), applicants(len(told), seed + 10)[0]
    back = told.copy()
    for name in told:
        swapped = rng.random(len(told)) < np.where(asked[name], 0.1, 0.2)
        if name in AMOUNTS:
            nudged = (told[name] * rng.normal(1, 0.02, len(told))).round(3 if name == "util" else 0)
            back[name] = nudged.where(~asked[name] & (told[name] != NO_DATA), told[name])
        back[name] = back[name].mask(swapped, others[name].to_numpy())
    return with_burden(back)


def test_it_covers_about_what_the_issuing_model_accepts(issued):
    returns = [wandered(issued.told, issued.asked, seed) for seed in range(4)]
    kept = np.concatenate([issued.kept(back) for back in returns])
    accepted = issued.model.predict(pd.concat(returns)) == 1
    assert 0.3 < kept.mean() < accepted.mean() < 0.97
    assert accepted[kept].mean() > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_an_auditor_gets_the_same_answers_from_the_format_page(issued, seed, tmp_path):
    issued.ledger.export(export := tmp_path / "export.jsonl")
    back = wandered(issued.told, issued.asked, seed)
    pairs = zip(read_export(export), back.to_dict("records"), strict=True)
    assert issued.kept(back).tolist() == [is_covered(*stored, row) for stored, row in pairs]


def as_number(text):
    return float(text.replace(",", ""))


def allowed_by(text):
    """Yield each column that a letter names, with the values at the ends of what it allows."""
    for line in re.findall("  - (.*)", text):
        if change := re.fullmatch(
            r"(\w+) (\w+) from .*? to (at \w+ )?(\S+)(?: \(\w+ to (\S+)\))?", line
        ):
            verb, name, is_open, goal, far = change.groups()
            end = "a" if name == "grade" else "0" if verb == "Lower" else "1e300"
            yield name, [goal, far or (end if is_open else goal)]
        elif not line.endswith(", as now"):
            name, values = line.split(": ")
            yield name, re.split(" or | to ", values.removeprefix("from "))


@pytest.mark.parametrize("own_template", [False, True])
def test_every_value_that_a_letter_allows_is_kept(issued, own_template, tmp_path):
    (template := tmp_path / "all").write_text(
        "{% for x in changes + keep %}  - {{ x }}\n{% endfor %}"
    )
    told, rng = issued.told[:40], np.random.default_rng(0)
    letters = [
        letter(issued.ledger, number + 1, template=template if own_template else None)
        for number in range(len(told))
    ]
    assert own_template or max(text.count("\n") for text in letters) < 30
    for transport in TRANSPORTS.values():
        rows = told.to_dict("records")
        for row, text in zip(rows, letters, strict=True):
            for name, values in allowed_by(text):
                value = str(rng.choice(values))
                row[name] = value if name in ("grade", "job") else as_number(value)
        back = with_burden(pd.DataFrame(rows, told.index))
        assert issued.kept(transport(back)).all()


def test_likely_returns_are_covered_and_vary(issued):
    (cohort,) = issued.ledger.in_force().cohorts
    drawn = cohort.regions.sample(np.random.default_rng(0)).set_axis(issued.told.index)
    assert issued.kept(drawn).all()
    assert (drawn["income"] != issued.told["income"]).mean() > 0.9
    assert (drawn["branch"] == issued.told["branch"]).all()
    assert (drawn["debt"].eq(NO_DATA) == issued.told["debt"].eq(NO_DATA)).all()
    # Some go beyond the drift that always counts, where the rest of the file makes up for it.
    assert (issued.told["income"] - drawn["income"]).max() > 0.05 * issued.levers["scale"]["income"]


def test_a_code_that_goes_into_an_encoder_is_a_category(issued):
    good = issued.told[issued.told["branch"] == 101]
    assert not issued.kept(good.assign(branch=103)).any()
    assert issued.kept(good.assign(branch=102)).mean() < 0.1
    assert issued.kept(issued.told[issued.told["branch"] == 102].assign(branch=101)).all()
