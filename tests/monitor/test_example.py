import runpy
import sys
from pathlib import Path

import pytest

import evenveil as ev

SCRIPT = Path(__file__).parents[2] / "examples" / "bank_in_production.py"


def test_the_bank_goes_from_a_database_to_production(data, tmp_path, monkeypatch, capsys):
    for module in ("sqlglot", "fastapi", "uvicorn"):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, str(data)])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    *_, agreed, _, first, second, third = capsys.readouterr().out.splitlines()
    assert "agree on 200 of 200" in agreed
    # The bank recorded no kind of contact at first.
    assert "contact" not in first
    assert "contact" in second
    assert "poutcome" in third
    assert ev.Ledger("bank.ledger").spent[0] == 1
    assert "NIST" in Path("card.html").read_text("utf-8")
