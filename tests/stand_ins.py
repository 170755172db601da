"""Synthetic stand-ins for the public data sets, for a machine that lacks the files.

Each has its file's columns, dtypes, gaps and special codes, and an outcome that depends on the
other columns. Every value is drawn from a made-up distribution, so none says anything about the
people in the real data. A text column with many levels has fewer here.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


class Draws:
    """Draws one value for each row of a table."""

    def __init__(self, n_rows, seed):
        self.n, self.rng = n_rows, np.random.default_rng(seed)

    def normal(self, mean=0.0, spread=1.0):
        return self.rng.normal(mean, spread, self.n)

    def between(self, low, high):
        return self.rng.integers(low, high + 1, self.n)

    def count(self, mean):
        return self.rng.poisson(mean, self.n)

    def amount(self, median, spread, step=1):
        return step * np.ceil(median * np.exp(self.normal(0, spread)) / step).astype("int64")

    def chance(self, probability):
        return self.rng.random(self.n) < probability

    def outcome(self, log_odds):
        return self.chance(expit(log_odds)).astype("int64")

    def level(self, *levels):
        """Draw levels, of which each is half as common as the one before."""
        weights = 0.5 ** np.arange(len(levels))
        return self.rng.choice(levels, self.n, p=weights / weights.sum())

    def grade(self, trait, levels):
        """Draw levels, of which the later ones go with more of a standard normal trait."""
        rank = expit(trait + self.normal(0, 1.3))
        return np.asarray(levels)[(rank * len(levels)).astype(int)]

    def gaps(self, values, share):
        return pd.Series(values).mask(self.chance(share))


def credit(draw):
    """Rare defaults, wild ratios, codes among the counts, and a debt for a ratio without income."""
    rng, n = draw.rng, draw.n
    used, burden = rng.beta(0.5, 1.2, n), rng.gamma(3, 0.12, n)
    late = rng.poisson(used**2 * [[1.0], [0.35], [0.35]])
    is_coded = draw.chance(0.005)
    risk = -4.8 + 2 * used + burden + 1.1 * late.sum(axis=0) + 3 * is_coded
    late = np.where(is_coded, np.where(draw.chance(0.1), 96, 98), late)
    income, is_unknown = draw.amount(5400, 0.6), draw.chance(0.2)
    used = np.select([draw.chance(0.003), draw.chance(0.05)], [5000 * used, 0.9999999], used)
    return {
        "utilization": used,
        "age": draw.between(21, 89),
        "late30": late[0],
        "debt_ratio": np.where(is_unknown, (burden * income).round(), burden),
        "income": np.where(is_unknown, np.nan, income),
        "open_lines": draw.count(8),
        "late90": late[2],
        "mortgages": draw.count(1),
        "late60": late[1],
        "dependents": draw.gaps(draw.count(0.8), 0.03),
        "default": draw.outcome(risk),
    }


def german(draw):
    """Few rows, and mostly text."""
    means, months, is_male = draw.normal(), draw.amount(18, 0.5, step=3), draw.chance(0.7)
    men = draw.level("male single", "male married/widowed", "male divorced/separated")
    return {
        "checking_status": draw.grade(
            2 * means, ["<0 DM", "0-200 DM", ">=200 DM", "no checking account"]
        ),
        "duration_months": months,
        "credit_history": draw.level(
            "existing credits paid", "past delay", "all paid at this bank"
        ),
        "purpose": draw.level("new car", "furniture/equipment", "business", "repairs", "other"),
        "credit_amount": draw.amount(130 * months, 0.5),
        "savings": draw.grade(
            means, ["unknown or no savings", "<100 DM", "100-500 DM", "500-1000 DM", ">=1000 DM"]
        ),
        "employment_since": draw.grade(
            means, ["unemployed", "<1 year", "1-4 years", "4-7 years", ">=7 years"]
        ),
        "installment_rate": draw.between(1, 4),
        "personal_status_sex": np.where(is_male, men, "female divorced/separated/married"),
        "sex": np.where(is_male, "male", "female"),
        "other_debtors": draw.level("no other debtor", "guarantor", "co-applicant"),
        "residence_since": draw.between(1, 4),
        "property": draw.level("car or other", "real estate", "unknown or no property"),
        "age": 18 + draw.amount(14, 0.55),
        "other_installment_plans": draw.level("no other plan", "bank", "stores"),
        "housing": draw.level("own", "rent", "for free"),
        "existing_credits": draw.level(1, 2, 3, 4),
        "job": draw.level("skilled", "unskilled resident", "management or self-employed"),
        "people_liable": draw.level(1, 2),
        "telephone": draw.level("no", "yes"),
        "foreign_worker": draw.level("yes", "no"),
        "good_credit": draw.outcome(2.4 + 1.3 * means - months / 18),
    }


def adult(draw):
    """Gaps in text, amounts that are mostly 0 with a top code, and groups of very unequal size."""
    others = draw.level("Black", "Asian-Pac-Islander", "Amer-Indian-Eskimo", "Other")
    race, is_male = np.where(draw.chance(0.8), "White", others), draw.chance(0.65)
    age, hours = draw.between(17, 70), draw.normal(40, 11).clip(1, 99).astype("int64")
    years = draw.normal(10.5, 2.5).clip(1, 16).astype("int64")
    schools = np.array(["11th", "HS-grad", "Some-college", "Bachelors", "Masters"])
    is_married, has_no_job = draw.chance(0.5), draw.chance(0.06)
    gain = np.where(draw.chance(0.005), 99_999, draw.chance(0.08) * draw.amount(6000, 0.7))
    earns = -3.3 + 0.4 * (years - 10) + (hours - 40) / 25 + (age - 40) / 35 + gain / 4000
    earns += 2 * is_married + 0.4 * is_male - 0.4 * (race == "Black")
    employer = draw.level("Private", "Local-gov", "Self-emp-inc", "Federal-gov")
    job = draw.grade((years - 10) / 2.5, ["Craft-repair", "Sales", "Exec-managerial"])
    return {
        "age": age,
        "workclass": pd.Series(employer).mask(has_no_job),
        "fnlwgt": draw.amount(170_000, 0.5),
        "education": schools[np.digitize(years, [9, 10, 13, 14])],
        "education_num": years,
        "marital_status": np.where(
            is_married, "Married-civ-spouse", draw.level("Never-married", "Divorced", "Widowed")
        ),
        "occupation": pd.Series(job).mask(has_no_job),
        "relationship": np.where(
            is_married,
            np.where(is_male, "Husband", "Wife"),
            draw.level("Not-in-family", "Own-child", "Unmarried"),
        ),
        "race": race,
        "sex": np.where(is_male, "Male", "Female"),
        "capital_gain": gain,
        "capital_loss": draw.chance(0.05) * draw.amount(1800, 0.2),
        "hours_per_week": hours,
        "native_country": draw.gaps(draw.level("United-States", "Mexico", "Philippines"), 0.02),
        "income_over_50k": draw.outcome(earns),
    }


def taiwan(draw):
    """Six months of correlated columns. A status below 1 is a code, and a bill can be negative."""
    strain, months = draw.normal(), ["sep", "aug", "jul", "jun", "may", "apr"]
    limit, used = draw.amount(130_000 * np.exp(-strain / 4), 0.7, 10_000), expit(draw.normal())
    status = {
        f"pay_status_{month}": np.where(
            draw.outcome(2 * strain - 2.5), (1 + draw.count(1)).clip(max=8), draw.level(0, -1, -2)
        )
        for month in months
    }
    return {
        "credit_limit": limit,
        "sex": draw.level("female", "male"),
        "education": draw.level("university", "graduate school", "high school", "other", "unknown"),
        "marriage": draw.level("single", "married", "other", "unknown"),
        "age": 20 + draw.amount(13, 0.5),
        **status,
        **{f"bill_amount_{m}": (limit * draw.normal(used, 0.1)).astype("int64") for m in months},
        **{
            f"pay_amount_{m}": draw.outcome(2 - strain) * draw.amount(limit / 50, 1) for m in months
        },
        "default_next_month": draw.outcome(-1.8 + strain / 2 + status["pay_status_sep"].clip(0)),
    }


def compas(draw):
    """Skewed counts, a score that sums them up, and two large groups beside tiny ones."""
    race = draw.level("African-American", "Caucasian", "Hispanic", "Other")
    race = np.where(draw.chance(0.01), draw.level("Asian", "Native American"), race)
    age, is_male = 17 + draw.amount(14, 0.6).clip(max=70), draw.chance(0.8)
    priors = draw.count(draw.rng.exponential(np.where(race == "African-American", 4, 2.5)))
    risk = -1 + 0.25 * priors - (age - 33) / 15 + 0.3 * is_male
    decile = draw.grade(1.5 * risk - 0.3, range(1, 11))
    return {
        "sex": np.where(is_male, "Male", "Female"),
        "age": age,
        "age_cat": np.select([age < 25, age > 45], ["Less than 25", "Greater than 45"], "25 - 45"),
        "race": race,
        "juv_fel_count": draw.count(0.02 * priors),
        "juv_misd_count": draw.count(0.03 * priors),
        "juv_other_count": draw.count(0.1),
        "priors_count": priors,
        "c_charge_degree": draw.level("Felony", "Misdemeanor"),
        "length_of_stay": draw.amount(2, 1.8).clip(max=800) - 1,
        "screening_month": _months(draw, 2013, 2014),
        "decile_score": decile,
        "score_text": np.select([decile < 5, decile > 7], ["Low", "High"], "Medium"),
        "two_year_recid": draw.outcome(risk),
    }


def hmeq(draw):
    """Gaps in nearly every column, one of which tells the outcome."""
    value, derogatory, delinquent = draw.amount(90_000, 0.5), draw.count(0.25), draw.count(0.45)
    burden, is_unknown = draw.normal(34, 7), draw.chance(0.2)
    risk = -3.4 + derogatory + delinquent + (burden - 34) / 8 + 2.5 * is_unknown
    return {
        "loan_amount": draw.amount(16_000, 0.55, step=100),
        "mortgage_due": draw.gaps(draw.amount(0.7 * value, 0.2), 0.1),
        "property_value": draw.gaps(value, 0.02),
        "reason": draw.gaps(draw.level("debt consolidation", "home improvement"), 0.05),
        "job": draw.gaps(draw.level("other", "office", "manager", "sales"), 0.05),
        "years_at_job": draw.gaps(draw.count(draw.amount(6, 0.7)), 0.1),
        "derogatory_reports": draw.gaps(derogatory, 0.1),
        "delinquent_lines": draw.gaps(delinquent, 0.1),
        "oldest_line_months": draw.gaps(draw.amount(5000, 0.45) / 30, 0.05),
        "recent_inquiries": draw.gaps(draw.count(1.2), 0.1),
        "credit_lines": draw.gaps(draw.count(20), 0.05),
        "debt_to_income": np.where(is_unknown, np.nan, burden),
        "default": draw.outcome(risk),
    }


def sba(draw):
    """Dates as text, flags as numbers and as text, and columns that follow from others."""
    month, term = _months(draw, 1995, 2010), draw.level(84, 60, 240, 120, 300) - draw.count(0.3)
    year, gross = month.astype("U4").astype("int64"), draw.amount(70_000, 1.3, step=500)
    portion, in_recession = draw.level(0.5, 0.75, 0.85, 1.0), draw.outcome(year - 2009.0)
    return {
        "approval_year": year,
        "approval_month": month,
        "naics": draw.level("NAICS 531210", "NAICS 531390", "NAICS 532230"),
        "term_months": term,
        "employees": draw.amount(4, 1.2) - 1,
        "business_age": draw.gaps(draw.level("existing", "new"), 0.003),
        "jobs_created": draw.chance(0.3) * draw.amount(3, 1),
        "jobs_retained": draw.chance(0.7) * draw.amount(3, 1),
        "franchise": draw.level("no", "yes"),
        "urban_rural": draw.level("urban", "undefined", "rural"),
        "revolving_line": draw.gaps(draw.level("no", "yes", "unknown"), 0.003),
        "low_doc": draw.gaps(draw.level("no", "yes"), 0.003),
        "gross_approved": gross,
        "sba_guaranteed": (portion * gross).astype("int64"),
        "sba_portion": portion,
        "disbursement_gross": draw.amount(gross, 0.2),
        "real_estate": (term >= 240).astype("int64"),
        "recession": in_recession,
        "default": draw.outcome(2 - term / 60 - 2 * portion + in_recession),
    }


def cmc(draw):
    """Three classes as text, and small whole numbers."""
    means, age = draw.normal(), draw.between(16, 49)
    children, grades = draw.count((age - 14) / 6), [1, 2, 3, 4]
    schooling, standard = draw.grade(means + 0.7, grades), draw.grade(means + 0.7, grades)
    wish = 0.8 * children.clip(max=4) - 2
    appeal = {
        "no use": np.zeros(draw.n),
        "long-term": wish + 0.8 * (schooling - 3) - (age - 32) / 30 - 0.6,
        "short-term": wish + 0.3 * (schooling + standard - 6) - (age - 32) / 8,
    }
    return {
        "wife_age": age,
        "wife_education": schooling,
        "husband_education": draw.grade(means + 1.2, grades),
        "children": children,
        "wife_religion": draw.level("Islam", "non-Islam"),
        "wife_working": draw.level("no", "yes"),
        "husband_occupation": draw.grade(-means, [f"group {grade}" for grade in grades]),
        "living_standard": standard,
        "media_exposure": np.where(draw.outcome(3 + means), "good", "not good"),
        "method": (pd.DataFrame(appeal) + draw.rng.gumbel(size=(draw.n, 3))).idxmax(axis=1),
    }


def boston(draw):
    """Few rows and few refusals, more of which fall on two small groups."""
    race = np.where(draw.chance(0.85), "White", draw.level("Black", "Hispanic"))
    strain, income = draw.normal(1.0 * (race != "White")), draw.amount(65, 0.55)
    housing, to_value = draw.normal(25, 6).round(1), draw.normal(0.77 + strain / 20, 0.14).round(3)
    debt, is_clean = housing + draw.amount(6, 0.7), draw.outcome(2.2 - 1.5 * strain)
    bankrupt = draw.outcome(strain - 3)
    merit = 0.7 + 2.6 * is_clean - bankrupt - (debt - 33) / 20 - 2.5 * (to_value - 0.77)
    return {
        "housing_ratio": housing,
        "debt_ratio": debt,
        "loan_to_value": to_value,
        "income": income,
        "bankruptcy": bankrupt,
        "clean_history": is_clean,
        "consumer_credit_grade": draw.grade(strain - 1.5, range(1, 7)),
        "loan_amount": draw.amount(2 * income, 0.3),
        "self_employed": draw.outcome(-2),
        "industry_unemployment": draw.level(3.0, 4.5, 2.0, 10.0),
        "race": race,
        "sex": draw.gaps(draw.level("male", "female"), 0.01),
        "approved": draw.outcome(merit - 1.6 * (race != "White")),
    }


def _months(draw, first_year, last_year):
    month = draw.between(0, 12 * (last_year - first_year) + 11)
    return (np.datetime64(f"{first_year}-01") + month).astype(str)


# Tests take rows by position, so each table is as long as its file.
TABLES = {
    "credit": (credit, 150_000),
    "german": (german, 1000),
    "adult": (adult, 32_561),
    "taiwan": (taiwan, 30_000),
    "compas": (compas, 6172),
    "hmeq": (hmeq, 5960),
    "sba": (sba, 2102),
    "cmc": (cmc, 1473),
    "boston": (boston, 1989),
}


def stand_in(name, n_rows=None, seed=0):
    """Make a table like `name`.csv, with the outcome in its last column."""
    columns, length = TABLES[name]
    return pd.DataFrame(columns(Draws(n_rows or length, seed)))
