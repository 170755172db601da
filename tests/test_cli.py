from cfguard import Ledger
from cfguard._cli import main


def test_mixed_up_arguments_get_a_hint(tmp_path, capsys):
    ledger, export = str(tmp_path / "ledger.db"), str(tmp_path / "export.jsonl")
    Ledger.create(ledger).export(export)
    assert main(["ledger", "restore", export, str(tmp_path / "copy.db")]) == 3
    assert "Name the new ledger first" in capsys.readouterr().err
    assert main(["ledger", "show", ledger, "5754"]) == 4
    assert "--subject 5754" in capsys.readouterr().err
