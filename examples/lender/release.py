"""What `pytest --cfguard` judges: candidate.joblib, on the holdout of the file in CREDIT_CSV."""

import math
import os

import joblib
import pandas as pd

import applications
from cfguard.gate import Candidate


def candidate():
    X, y = applications.holdout(*applications.read(os.environ["CREDIT_CSV"]))
    edges = [0, *applications.AGE_EDGES, math.inf]
    bands = pd.cut(X["age"], edges, right=False, labels=["young", "middle", "older"])
    return Candidate(joblib.load("candidate.joblib"), X, y, groups={"age_band": bands})
