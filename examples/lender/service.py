"""Serve released.joblib, one applicant at a time: uvicorn service:app"""

import json
from typing import Annotated

import joblib
import pandas as pd
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from applications import REPAID

Amount = Annotated[float, Field(ge=0, le=1e9)]
Count = Annotated[int, Field(ge=0, le=200)]


class Application(BaseModel):
    # The model would take a misspelled or absent income for a gap, and true for the number 1.
    model_config = ConfigDict(extra="forbid", strict=True)

    utilization: Amount
    age: Count
    late30: Count
    late60: Count
    late90: Count
    income: Amount | None
    debt_payments: Amount
    open_lines: Count
    mortgages: Count
    dependents: Count | None

    def row(self):
        return pd.DataFrame([self.model_dump()], dtype=float)


class Applicant(BaseModel):
    subject_id: Annotated[int, Field(strict=True, ge=0, lt=2**63)]
    application: Application


model = joblib.load("released.joblib")
app = FastAPI(title="Loan decisions")


# The routes are not async, so FastAPI runs them in threads. The ledger makes writers take turns.
@app.post("/explain")
def explain(application: Application):
    """Give the reasons and the advice. Nothing is recorded."""
    return answer(model.explain(application.row()))


@app.post("/issue")
def issue(applicant: Applicant):
    """Give the same, and commit to it. A repeated request gets the same commitment."""
    return answer(model.issue(applicant.application.row(), subject_ids=[applicant.subject_id]))


@app.post("/decide")
def decide(applicant: Applicant):
    """Decide, and keep any commitment. Don't pay out again where `retry` is true."""
    decisions = model.decide(applicant.application.row(), subject_ids=[applicant.subject_id])
    (decision,) = decisions.to_dict("records")
    details = {name: decision[name] for name in ("reason", "detail", "commitment_id", "retry")}
    return {"approved": decision["decision"] == REPAID, **details}


def answer(advice):
    (record,) = json.loads(advice.to_json())
    return {
        "status": record["status"],
        "changes": {change["feature"]: change["advised"] for change in record["changes"]},
        "commitment_id": record.get("commitment_id"),
        "notice": next(iter(model.notices(advice)), None),
    }


@app.exception_handler(RequestValidationError)
def name_the_fields(request: Request, error: RequestValidationError):
    # FastAPI's own answer repeats the input, and fails with a 500 if that holds a NaN.
    problems = [{"loc": each["loc"], "msg": each["msg"]} for each in error.errors()]
    return JSONResponse({"detail": problems}, status_code=422)
