"""What goes wrong on the way out gives one line, and loses nothing."""

import errno
import os
from pathlib import Path

import polars as pl
import pytest

import evenveil as ev
from evenveil import crypto
from evenveil.tables.cells import identities
from evenveil.tables.io.batches import Files
from evenveil.tables.io.writing import write_table
from tests.people import applicants

AUDIT = ["audit", "t.csv", "--sensitive", "sex", "--prediction", "repaid", "--positive", "yes"]


@pytest.fixture(autouse=True)
def _table(cli):
    applicants(50).write_csv("t.csv")


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


MAKERS = {
    "ledger": lambda cli: cli("ledger", "kept", "--epsilon", 1),
    "site's key": lambda cli: cli("federate", "key", "kept"),
    "cipher key": lambda _: crypto.Paillier().generate().save("kept"),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_no_output_replaces_a_ledger_or_a_key(cli, kind):
    MAKERS[kind](cli)
    before = Path("kept").read_bytes()
    done = cli(*AUDIT, "--report", "kept")
    assert (done.status, "never replaced" in done.err) == (2, True)
    with pytest.raises(ev.InputError, match="never replaced"):
        write_table(applicants(2), "kept")
    assert Path("kept").read_bytes() == before


@pytest.mark.parametrize(
    "command", [[*AUDIT, "--report", "out"], ["ledger", "out", "--epsilon", 1]]
)
def test_a_full_disk_or_a_link_loop_is_named(cli, monkeypatch, command):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing(errno.ENOSPC))
        assert cli(*command).err.endswith("out: No space left on device.\n")
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
    Path("out").symlink_to("out")
    (line,) = cli(*command).err.splitlines()
    assert "out" in line
    assert "link" in line


def test_a_ledger_needs_no_hard_links(monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    ev.Ledger("ledger", epsilon=2).charge(1, 0, "test", "row")
    assert ev.Ledger("ledger").spent == (1, 0)


def test_an_interruption_gives_one_line(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    done = cli(*AUDIT, "--report", "out")
    assert (done.status, len(done.err.splitlines()), Path("out").exists()) == (130, 1, False)


def test_a_cell_too_long_for_a_worksheet_is_refused():
    with pytest.raises(ev.InputError, match="Row 2 of 'id'"):
        write_table(pl.DataFrame({"id": ["a", "z" * 40_000]}), "out.xlsx")


def test_no_name_steers_the_terminal(cli):
    dual_share = "\u202e\u2066\x9b\x1b"
    applicants(50).with_columns(pl.col("sex") + dual_share + "x").write_csv("t.csv")
    said = [cli(*AUDIT), cli(*AUDIT, "--reference", dual_share)]
    assert not set(dual_share) & set("".join(each.out + each.err for each in said))


def test_private_clustering_refuses_as_many_groups_as_exact_clustering_does(cli):
    rows = applicants(20_000).with_columns(sex=pl.int_range(pl.len()) % 70)
    rows.write_csv("t.csv")
    command = ["cluster", "t.csv", "--sensitive", "sex", "--clusters", 2]
    for privacy in ([], ["--epsilon", 20]):
        assert "the limit here is 60" in cli(*command, *privacy).err


def test_a_narrow_id_and_its_text_are_one_person(cli):
    pl.DataFrame({"id": ["1.1"], "sex": "f", "y": 1}).write_parquet("a.parquet")
    pl.DataFrame({"id": pl.Series([1.1], dtype=pl.Float32), "sex": "f", "y": 1}).write_parquet(
        "b.parquet"
    )
    files = Files.open(["a.parquet", "b.parquet"], ["id"], ev.Schema(), private=False)
    assert len(identities(files.whole()["id"]).names) == 1
