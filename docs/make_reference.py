"""Write reference.md from the docstrings: python docs/make_reference.py"""

import inspect
from functools import cached_property
from pathlib import Path

import cfguard

PAGE = Path(__file__).with_name("reference.md")
SECTIONS = {
    "Estimators": ("_estimators",),
    "Advice": ("_constraints", "_recourse", "metrics._quality"),
    "Wording": ("_applicant_wording",),
    "Terms and the ledger": (
        "_commitments.terms",
        "_commitments.selection",
        "_ledger",
        "_commitments.cohorts",
    ),
    "Retraining and metrics": ("_commitments", "_retraining", "metrics", "_simulation"),
    "The audit": ("_audit",),
    "The gate": ("_gate",),
    "Data": ("datasets",),
}


def public_objects():
    objects = {name: getattr(cfguard, name) for name in cfguard.__all__}
    objects |= {f"gate.{name}": getattr(cfguard.gate, name) for name in cfguard.gate.__all__}
    objects |= {
        f"retraining.{name}": getattr(cfguard.retraining, name)
        for name in cfguard.retraining.__all__
        if name != "Strategy"  # an alias of a type
    }
    objects["datasets.make_lending"] = cfguard.datasets.make_lending
    return {name: value for name, value in objects.items() if callable(value)}


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return f"`{name}{inspect.Signature(bare)}`"


def describe(name, value):
    prose, _, _ = inspect.getdoc(value).partition("\nExamples\n")
    summary, _, details = prose.strip().partition("\n\n")
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    lines = [f"### {name}", "", f"`{name}`" if is_error else call(name, value), "", summary, ""]
    if details:
        lines += ["```text", details, "```", ""]
    members = [line for item in vars(value).items() if (line := describe_member(*item))]
    return [*lines, *members, *[""] * bool(members)]


def describe_member(name, member):
    member = getattr(member, "__func__", member)
    is_property = isinstance(member, property | cached_property)
    ours = is_property or (inspect.isfunction(member) and member.__module__.startswith("cfguard"))
    if name.startswith("_") or not ours or not member.__doc__:
        return None
    summary = inspect.getdoc(member).partition("\n\n")[0].replace("\n", " ")
    return f"- {f'`.{name}`' if is_property else call(f'.{name}', member)}: {summary}"


def render():
    lines = [
        "# API reference",
        "",
        "Import these from `cfguard`. `help()` has each method's full text.",
        "",
    ]
    remaining = public_objects()
    for title, prefixes in SECTIONS.items():
        lines += [f"## {title}", ""]
        for prefix in prefixes:
            for name, value in list(remaining.items()):
                if value.__module__.startswith(f"cfguard.{prefix}"):
                    lines += describe(name, remaining.pop(name))
    if remaining:
        raise LookupError(f"No section takes {list(remaining)}. Add their modules to SECTIONS.")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
