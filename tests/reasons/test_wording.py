"""One wording for advice, reasons and the applicant's view."""

import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfguard import RecourseClassifier, Wording, audit
from cfguard.datasets import LENDING_CONSTRAINTS, make_lending
from public_data import pipeline


@pytest.mark.parametrize(
    ("unit", "before", "after", "words"),
    [
        ("{:.0%}", 0.7312, 0.3, "from 73% to 30%"),
        ("{:.0%}", np.float32(0.73), np.float32(0.305), "from 73% to 30.5%"),
        ("{:.0%}", 0.7312, 0.73, "from 73.1% to 73%"),
        ("{:.0%}", 0.0004, 0.2, "from 0.04% to 20%"),
        ("${:,.2f}", 1234.5678, 2000, "from $1,234.57 to $2,000.00"),
        ("${:,.0f}", 1234.56, 2000.25, "from $1,235 to $2,000.25"),
        ("{:d}", 1990, 2005, "from 1990 to 2005"),
        ("${}", 206.9666667, 1500, "from about $206.97 to $1,500"),
        ("${}", None, Decimal("1500.50"), "from not given to $1,500.50"),
        ("years", 1, 2.5, "from 1 years to 2.5 years"),
    ],
)
def test_a_unit_shortens_ones_own_value_but_never_a_target(unit, before, after, words):
    assert Wording(units={"x": unit}).change("x", before, after).endswith(f" x {words}")


@settings(derandomize=True, max_examples=300)
@given(
    st.floats(-1e20, 1e20) | st.integers(-(10**30), 10**30),
    st.sampled_from(["{}", "{:,}", "{:.0%}", "{:,.1%}", "{:%}", "${:,.2f}", "{:.0f} m", "{:,d}"]),
)
def test_a_target_reads_back_as_the_very_same_number(value, unit):
    text = Wording(units={"x": unit}).exactly("x", value)
    digits = re.sub(r"[^-\d.]", "", text) + ("e-2" if "%" in text else "")
    assert type(value)(Decimal(digits)) == value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": {"x": "{:.2e}"}}, r"units\['x'\] is '{:.2e}'"),
        ({"units": {"x": "{0.real}"}}, "Give a word"),
        ({"labels": ["x"]}, "Give a dict"),
        ({"codes": {"x": 12}}, r"codes\['x'\] is 12. Give text"),
        ({"reasons": {"x": {"absent": "?"}}}, "The kinds are low, high, missing"),
        ({"groups": {"g": "x"}}, "Give a list of columns"),
        ({"groups": {"g": ["x"], "h": ["x"]}}, "'x' twice"),
        ({"levels": {"x": "own"}}, "dict of value to words"),
    ],
)
def test_bad_wording_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Wording(**options)


def test_the_models_wording_serves_advice_reasons_and_the_applicants_view():
    X, y = make_lending(800)
    wording = Wording(
        labels={"savings": "<b>nest\x1begg"},
        units={"savings": "${}"},
        levels={"housing": {"rent": "tenant"}},
    )
    model = RecourseClassifier(
        pipeline("lr"), favorable_label=1, constraints=LENDING_CONSTRAINTS, wording=wording
    ).fit(X, y)
    advice, reasons = model.explain(X[:60], n_options=2), model.reasons(X[:60], n=10)
    texts = advice.to_text()
    asked = texts.index[texts.str.contains(r"raise <b>nest\\x1begg from \$[\d,]+ to \$")]
    label = asked.intersection(reasons.query("feature == 'savings' and rank <= 4").index)[0]
    assert "from $" in "".join(advice.options[1].to_text()) + "".join(
        advice.choose([0, 1] * 30).to_text()
    )
    assert "raise savings" in advice.to_text(wording=Wording())[label]
    assert "Housing: tenant" in set(reasons["text"])

    report = audit(model, X, y, sensitive_features="sex", favorable_label=1, checks="group_sizes")
    page = report.to_html(applicant=label)
    assert f"&lt;b&gt;nest\\x1begg: ${X['savings'][label]:,} (too low)" in page
    assert "raise &lt;b&gt;nest\\x1begg from $" in page
    assert "Savings: " in report.to_html(applicant=label, wording=Wording())
    approved = report.explain(X["savings"].idxmax())
    assert approved.statements[0] == f"<b>nest\\x1begg: ${X['savings'].max():,}"
    assert approved.reasons["weight"].iloc[0] > 0
