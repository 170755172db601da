"""What is written today is format 1, byte for byte."""

import json
import math
from datetime import timedelta
from pathlib import Path

import pandas as pd

from cfguard import Condition, Constraints, Lottery, Terms, import_advice
from cfguard._ledger import codec, documents

SAMPLE = Path(__file__).parent / "format_1" / "export.jsonl"


def bodies(export):
    lines = export.read_text().splitlines()
    return [line.partition(',"body":')[2][:-1] for line in lines if '"cfguard_documents",' in line]


def test_every_frozen_document_is_written_again_as_it_was():
    layouts = [body for body in bodies(SAMPLE) if "columns" in json.loads(body)]
    terms = [body for body in bodies(SAMPLE) if "selection" in json.loads(body)]
    assert (len(layouts), len(terms)) == (4, 4)
    for body in layouts:
        layout = documents.layout_from_document(codec.loads(body))
        assert codec.dumps(documents.layout_document(layout)) == body
    for body in terms:
        read = documents.terms_from_document(codec.loads(body))
        assert codec.dumps(documents.terms_document(read)) == body


def test_a_new_commitment_has_the_documents_that_release_0_1_wrote(file_ledger, tmp_path):
    before = pd.DataFrame({"debt": [9.5], "grade": ["b"]})
    condition = Condition("rates", below=1, rate=0.5, description="the base rate")
    import_advice(
        file_ledger,
        before,
        before.assign(grade="a"),
        subject_ids=[7],
        favorable_label="good",
        issued_at="2025-01-01",
        terms=Terms(timedelta(days=1), conditions=[condition], selection=Lottery("s")),
        constraints=Constraints(ordinal={"grade": ["b", "a"]}, tolerance={"debt": math.inf}),
        sensitive_features={"sex": ["f"]},
    )
    file_ledger.export(export := tmp_path / "export.jsonl")
    assert bodies(export)[1:] == [
        '{"columns":[{"name":"debt","dtype":"float64","leeway":{"numeric":true,'
        '"amount":{"float":"inf"},"share":null,"whole":false,"order":null,"follows":false,'
        '"direction":0},"levels":[],"ordered":false},'
        f'{{"name":"grade","dtype":"{before["grade"].dtype}","leeway":{{"numeric":false,'
        '"amount":0.0,"share":null,"whole":false,"order":["b","a"],"follows":false,"direction":0},'
        '"levels":[],"ordered":false}],"attributes":["sex"],"favorable_label":"good",'
        '"container":"pandas","whole_ids":true}',
        '{"expires_in":86400000000,"expires_at":null,"rate":1.0,"conditions":[{"indicator":"rates",'
        '"above":null,"below":1.0,"rate":0.5,"description":"the base rate"}],'
        '"selection":{"rule":"lottery","seed":"s"}}',
        '{"fingerprint":null,"name":"import"}',
    ]
