"""Sites that die or send rubbish, and a server that cheats."""

import dataclasses

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenveil as ev
from evenveil import InputError
from evenveil.federated.protocol.messages import SEALED, Ask, Presence, Refusal, Start
from evenveil.federated.protocol.wire import decode, encode
from evenveil.federated.training import queries as q
from evenveil.privacy.distributed.site_discovery import SiteDomains
from evenveil.tables.bins import Bins
from evenveil.tables.table import Table
from tests.federated import small

COUNT = [encode(q.CountGroups()), encode(q.Setting((small.SEX,)))]
AGE = Bins("age", "whole", np.array([50.0]))


def ask(run, frames=COUNT, turn=10, share=0.1, absent=(), nonces=("n", "m")):
    """Return why the site "a" refuses, or None."""
    site = run.sites["a"]
    site._tell = lambda error: None
    reply = site.reply([encode(Ask(turn, share, absent, nonces)), *frames])
    return None if reply.startswith(SEALED) else decode(reply, Refusal).reason


def test_a_site_killed_mid_round_leaves_the_right_sum():
    sources = small.tables()
    run = small.started(sources, epsilon=1e6)
    assert small.count_groups(run).values == pytest.approx(
        small.exact_groups(sources.values()), abs=0.2
    )
    small.kill(run, "b", 0)
    survivors = small.exact_groups([sources[name] for name in "acd"])
    assert small.count_groups(run).values == pytest.approx(survivors, abs=0.2)
    assert "the site 'b' did not answer" in run.server.notes[0]
    assert run.sites["a"]._work.suspend().left == pytest.approx(0.7)  # the lost round was paid for


@pytest.mark.parametrize("method", ["federated-scorecard", "fairfed"])
def test_a_site_can_die_in_any_round(method):
    sources = small.tables((500, 300, 200))
    whole = small.federation(sources, method=method, rounds=2)
    whole.run()
    for number in range(whole.server.traffic.rounds):
        run = small.federation(sources, method=method, rounds=2)
        small.kill(run, "c", number)
        model = run.run().model
        assert model.sites.names == ("a", "b")
        assert any("'c' did not answer" in note for note in model.notes)
        assert model.sites.values.sum() == pytest.approx(800, abs=150)


def test_too_many_dropouts_stop_the_run_and_name_the_sites():
    run = small.federation()
    small.kill(run, "b", 4)
    small.kill(run, "d", 6)
    with pytest.raises(InputError, match=r"'b' did not answer.*'d' did not answer.*At most 1"):
        run.run()


@pytest.mark.parametrize(
    "damage",
    [lambda r: r[:-8], lambda r: r + bytes(1 << 20), lambda r: b"", lambda r: b"[" * 9999 + b"\n"],
    ids=["short", "oversized", "empty", "nested"],
)
def test_a_malformed_update_is_refused_by_name(damage):
    for dropouts in (0, 1):
        run = small.started(dropouts=dropouts)
        small.tamper(run, lambda _, r: r | ({"c": damage(r["c"])} if "c" in r else {}))
        if dropouts:
            assert small.count_groups(run).values.sum() == pytest.approx(1700, abs=60)
            assert "'c' sent a malformed answer" in run.server.notes[0]
        else:
            with pytest.raises(InputError, match="'c' sent a malformed answer"):
                small.count_groups(run)


def test_a_forged_part_of_the_right_size_makes_no_model():
    run = small.started()
    small.tamper(run, lambda _, replies: replies | {"c": bytes(len(replies["c"]))})
    with pytest.raises(InputError, match="do not add up"):
        small.count_groups(run)


def test_mismatched_columns_are_refused_before_anything_is_spent(tmp_path):
    sources, ledger = small.tables(), ev.Ledger(tmp_path / "ledger", 9)
    sources["a"] = Table.of(sources["a"].frame.rename({"job": "trade"}).get_columns())
    run = small.federation(sources, noise=None, ledger=ledger, site_ledgers={"b": ledger})
    with pytest.raises(InputError, match=r"site 'a' .* lacks 'job' and alone has 'trade'"):
        run.run()
    assert ledger.spent == (0, 0)


@pytest.mark.parametrize(
    "change",
    [{"epsilon": 6.0}, {"colluders": 0}, {"schema": ev.Schema(small.SCHEMA.columns[1:], True)}],
    ids=lambda change: next(iter(change)),
)
def test_another_agreement_is_refused_by_name(change):
    run = small.federation()
    run.sites["c"]._clauses = dataclasses.replace(run.agreement, **change).clauses
    with pytest.raises(InputError, match=f"site 'c' holds another .* '{next(iter(change))}'"):
        run.run()


def test_each_site_pays_its_own_ledger_and_can_refuse(tmp_path):
    caps = {"a": 9, "b": 5, "c": 4}
    ledgers = {name: ev.Ledger(tmp_path / name, cap) for name, cap in caps.items()}
    model = small.federation(noise=None, site_ledgers=ledgers).run().model
    assert [ledger.spent[0] for ledger in ledgers.values()] == [5, 5, 0]
    assert model.sites.names == ("a", "b", "d")
    assert "'c' refused. Its ledger has too little" in model.notes[0]


def test_a_site_refuses_a_server_that_asks_for_too_much():
    run = small.started()
    assert ask(run, share=0.6) is None
    assert "already answered" in ask(run)
    assert "more of its budget" in ask(run, turn=11, share=0.6)
    assert "more of its budget" in ask(run, turn=12, share=-0.5)
    assert "more noise" in ask(run, turn=13, share=1e-30)
    assert "More sites are missing" in ask(run, turn=14, absent=(1, 2))
    assert "is wrong" in ask(run, turn=14, absent=(0,))
    assert ask(run, turn=14, nonces=())  # it will not go without its masks
    again = run.sites["a"].reply([encode(Start(("income", "age", "job")))])
    assert "already started" in decode(again, Refusal).reason
    assert ask(run, turn=15, share=0.4) is None
    assert "more of its budget" in ask(run, turn=16, share=1e-6)


def test_a_site_answers_nothing_before_it_has_paid():
    assert "not started" in ask(small.federation())


def test_a_site_keeps_its_own_figures_if_that_was_agreed():
    scores = q.CountScores(q.PointTables(0.0, ()), np.zeros(1), True)
    query = encode(q.CountDecisions(scores, np.ones((3, 2))))
    assert "not agreed" in ask(small.started(by_site=False), [query, COUNT[1]])


@pytest.mark.parametrize("old", [0, 1])
def test_no_crafted_query_fails_for_some_rows_only(old):
    """The server makes a bin that only one old applicant falls in, and gives it no points."""
    sources = small.tables()
    young = sources["a"].frame.filter(pl.col("age") < 50)
    sources["a"] = Table.of(pl.concat([young, sources["b"].frame.sort("age").tail(old)]))
    run, setting = small.started(sources), encode(q.Setting((small.SEX,), (AGE,), (np.eye(4),)))
    short = q.CountScores(q.PointTables(0.0, (np.zeros(1),)), np.zeros(1), True)
    crafted = [
        [encode(short), setting],
        [encode(q.Gradient(q.Weights(0.0, np.zeros(2))))],
        [encode(q.CountBins((dataclasses.replace(AGE, name="repaid"),)))],
        [encode(q.Gradient(q.Weights(0.0, np.zeros(5)), np.zeros(1)))],
    ]
    reasons = {ask(run, frames, turn) for turn, frames in enumerate(crafted, 10)}
    assert reasons == {"It could not use the request or its file; its log says why."}
    with pytest.raises(ValueError, match="too large"):
        q.Setting((), (AGE,), (np.eye(4) * 1e200,))


@given(st.data())
def test_damaged_bytes_are_a_value_error_and_nothing_else(data):
    whole = encode(q.Setting((small.SEX,), (AGE,), (np.eye(4),)))
    start = data.draw(st.integers(0, len(whole) - 1))
    patch = data.draw(st.binary(max_size=4) | st.sampled_from([b"-1", b"1e999", b"null", b"[]"]))
    try:
        read = decode(whole[:start] + patch + whole[start + 1 :], q.Setting, Presence, SiteDomains)
    except ValueError:
        return
    assert np.isfinite(read.bases[0]).all()
    assert len(read.bases[0]) == len(read.bins[0])
