import runpy
import sys
from pathlib import Path


def test_the_example_runs_on_the_real_tables(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["bandits.py", str(data), "1000"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "bandits.py"), run_name="__main__")
    lines = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert float(lines["Quotas and ε = 1"].split()[-1].rstrip("%")) >= 5
    assert (tmp_path / "bandits.png").read_bytes().startswith(b"\x89PNG")
