"""Whole commands on neighbouring files, and the noise as the main job really draws it."""

import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import chi2

import evenveil as ev
from evenveil.privacy import config
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.noise import Noise
from evenveil.release import synthesize
from tests.leaks.game import lower_bound
from tests.leaks.trials import DELTA, EPSILON, FEWEST
from tests.people import FEATURES, applicants
from tests.privacy.oracle import allowed_mu
from tests.privacy.replay import replay

PEOPLE = applicants(1500).with_columns(note=pl.lit("ok"))
HEAD, *LINES = PEOPLE.write_csv().encode().splitlines(keepends=True)
LINES[-9] = LINES[-9].replace(b"ok", b'6 ft 2"')
BODY, USUAL = b"".join(LINES), b"30000,40,clerk,male,yes,"
NEIGHBOURS = {  # the files of a folder, without and with one row
    "starts like a packed file": lambda row: [HEAD + b"x^2,40,clerk,male,yes,ok\n" * row + BODY],
    "opens a quote": lambda row: [HEAD + (USUAL + b'"see file\n') * row + BODY],
    "is short and last": lambda row: [HEAD + BODY + b"30,1" * row],
    "does not decode": lambda row: [HEAD + (USUAL + b"\xff\xfe\0\n") * row + BODY],
    "is alone in the first file": lambda row: [
        b"age;note;repaid;sex;job;income\n" + b"40;ok;yes;male;clerk;1,234\n" * row,
        HEAD + BODY,
    ],
}
COMMANDS = {
    "train": "train {} --target repaid --positive yes --sensitive sex --out model",
    "audit": "audit {} --prediction repaid --positive yes --sensitive sex",
    "patterns": "release patterns {} --header --top 3",
    "cluster": "cluster {} --sensitive sex --clusters 2",
}


def runner(cli, folder, command, kind, epsilon=EPSILON):
    def run(row):
        contents = NEIGHBOURS[kind](row)
        paths = [folder / f"part{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        words = COMMANDS[command].format(" ".join(path.name for path in paths)).split()
        done = cli(*words, "--epsilon", epsilon, "--delta", DELTA, "--json")
        return done.status, done.err, done.json if done.out else None

    return run


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        *itertools.product(["train", "audit"], NEIGHBOURS),
        *itertools.product(["patterns", "cluster"], list(NEIGHBOURS)[:2]),
    ],
)
def test_a_command_does_not_give_away_a_row_that(cli, tmp_path, monkeypatch, command, kind):
    seeds = itertools.count()
    monkeypatch.setattr(config, "Noise", lambda _: Noise(ev.InsecureSeed(next(seeds))))
    run = runner(cli, tmp_path, command, kind)
    assert run(1)[0] == 0
    assert lower_bound(lambda side, _: run(side), FEWEST, DELTA) <= EPSILON


@pytest.mark.parametrize(
    "command", ["train t.csv --target y --sensitive s --out m", "synthesize t.csv --out o.csv"]
)
def test_the_first_row_of_a_file_with_no_header_is_never_told(cli, tmp_path, command):
    (tmp_path / "t.csv").write_text("Alice,flu,positive\n" + "Bob,cold,negative\n" * 99)
    done = cli(*command.split(), "--epsilon", 1)
    assert (done.status, "Alice" in done.err + done.out) == (2, False)


@pytest.mark.parametrize("cell", ["?", ""])
def test_one_cell_changes_no_type_that_is_published(tmp_path, cell):
    def types(extra):
        rows = PEOPLE.select("age", "sex", y=(pl.col("repaid") == "yes").cast(int))
        (tmp_path / "t.csv").write_text(rows.write_csv() + extra)
        table, seed = pd.read_csv(tmp_path / "t.csv"), ev.InsecureSeed(0)
        model = ev.PrivateFairClassifier(5.0, noise=seed)
        model.fit(table[["age"]], table["y"], sensitive_features=table["sex"])
        return model.classes_.tolist(), synthesize(table, epsilon=5, noise=seed).table.schema

    assert repr(types("")) == repr(types(f"{cell},male,{cell}\n"))


def noise_drawn_over_needed():
    """Bound from above each step's noise, over what its share of μ needs. Return the least."""
    table, found = applicants(6000), {}

    def release(rows):
        model = ev.PrivateFairClassifier(EPSILON, pos_label="yes")
        return model.fit(rows[FEATURES], rows["repaid"], sensitive_features=rows["sex"]).classes_

    for look in replay(release, table, table)[2]:
        if look.kind in ("counts", "sum"):
            step, _, share, sensitivity = look.spend[:4]
            released = np.concatenate(look.released) if look.kind == "counts" else look.released
            needed = sensitivity / (allowed_mu(EPSILON) * math.sqrt(share))
            found.setdefault(step, []).extend(np.ravel(released - look.exact) / needed)
    return min(
        math.sqrt(np.sum(np.square(draws)) / chi2.ppf(1e-3, len(draws))) for draws in found.values()
    )


def test_each_step_of_the_main_job_draws_the_noise_that_it_states():
    assert noise_drawn_over_needed() >= 1


@pytest.mark.parametrize(
    ("owner", "name", "halved"),
    [
        (
            Noise,
            "rounded_gaussian",
            lambda true: lambda self, scale, size: true(self, scale / 2, size),
        ),
        (
            Noise,
            "add_float_gaussian",
            lambda true: lambda self, values, scale: true(self, values, scale / 2),
        ),
        (GaussianAccountant, "sigma", lambda true: lambda self, *given: true(self, *given) / 2),
    ],
    ids=["counts", "gradients", "accounting"],
)
def test_halved_noise_in_the_main_job_is_caught(monkeypatch, owner, name, halved):
    monkeypatch.setattr(owner, name, halved(getattr(owner, name)))
    assert noise_drawn_over_needed() < 1


def test_cluster_reads_no_row_before_it_has_paid(cli, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_bytes(HEAD + BODY)
    ledger, spent = ev.Ledger(tmp_path / "ledger", 5), []

    def read(*_):
        spent.append(ledger.spent[0])
        raise ev.InputError("The disk failed.")

    monkeypatch.setattr("evenveil.tables.io.files.TableFile.read", read)
    cli(*COMMANDS["cluster"].format("t.csv").split(), "--epsilon", 1, "--ledger", "ledger")
    assert spent == [1]
