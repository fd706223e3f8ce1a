"""The Flower app: on a real SuperLink, and on a stand-in grid for what would be slow there."""

import os
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

import evenveil as ev
from evenveil import federated
from evenveil._base import source_of
from evenveil.federated.flower.deployed import DeployedSite, SiteFiles
from evenveil.federated.protocol.messages import RollCall, Start
from evenveil.federated.protocol.wire import encode
from tests.export.engines import fill_sqlite
from tests.federated import small
from tests.federated.deployment import PATIENCE, Deployment
from tests.people import applicants

pytestmark = pytest.mark.skipif(not find_spec("flwr"), reason="needs the federated extra")
NAMES = ["north", "south", "west"]


def prepare(cli, *flags):
    """Do what each site and then the organiser would."""
    members = []
    for seed, name in enumerate(NAMES):
        people = applicants(3000 - 700 * seed, seed).with_row_index("id")
        people.write_csv(f"{name}.csv")
        ev.Ledger(f"{name}.ledger", 8)
        members += ["--site", f"{name}={cli('federate', 'key', f'{name}.key').out.strip()}"]
    made = cli("federate", "init", "app", *members, *small.FLAGS, "--epsilon", 5, *flags)
    assert made.status == 0, made.err


def check_model(path):
    model, new = ev.load(path), applicants(3000, 9)
    assert model.guarantee_.epsilon == 5
    audit = ev.audit(
        new["repaid"], model.predict(new), sensitive_features=new["sex"], pos_label="yes"
    )
    assert audit.to_dict()["overall"]["accuracy"]["value"] > 0.67
    assert audit.to_dict()["attributes"][0]["gaps"]["demographic_parity"]["value"] < 0.12
    assert [ev.Ledger(f"{name}.ledger").spent[0] for name in NAMES] == [5, 5, 5]


def test_a_real_superlink_and_three_supernodes(cli, tmp_path):
    with Deployment(tmp_path, 3) as live:
        link = ["--superlink", live.address, "--root-certificates", "link.crt"]
        prepare(cli, "--rounds", 3, "--drop", "id", *link)
        # Only the server may run the app that it was sent. A site that did would leave a mark.
        with Path("app/evenveil_app.py").open("a") as app:
            app.write(f"import os; Path({str(tmp_path)!r}, f'ran-{{os.getpid()}}').touch()\n")
        live.start_flower(*[["--isolation", "process"]] * 3)
        live.start_sites(NAMES)
        said = live.run("run", "flwr", "run", "app", "--stream", "-c", f"timeout={PATIENCE}")
    assert "Wrote the model" in said
    assert len(list(tmp_path.glob("ran-*"))) == 1
    check_model("app/model.evenveil")
    assert [
        site["name"] for site in cli("inspect", "app/model.evenveil", "--json").json["sites"]
    ] == NAMES


class Grid:
    """Hands each message to a new ClientApp, as a SuperNode does. One node goes silent."""

    def __init__(self, silent_from):
        from flwr.app import Context, RecordDict

        self.silent_from, self.rounds, self.replies = silent_from, 0, {}
        own = {"data": "csv", "key": "key", "ledger": "ledger"}
        configs = [{key: f"{name}.{end}" for key, end in own.items()} for name in NAMES]
        self.contexts = {
            node: Context(1, node, config | {"agreement": "app/agreement.toml"}, RecordDict(), {})
            for node, config in enumerate([*configs, {}], 10)  # the last is a stranger
        }

    def get_node_ids(self):
        return list(self.contexts)

    def push_messages(self, messages):
        self.rounds += 1
        for message in messages:
            node = message.metadata.dst_node_id
            message.metadata.__dict__["_message_id"] = name = f"{self.rounds}-{node}"
            if node != 12 or self.rounds < self.silent_from:
                self.replies[name] = federated.client_app()(message, self.contexts[node])
            yield name

    def pull_messages(self, names):
        return [self.replies.pop(name) for name in list(names) if name in self.replies]


@pytest.mark.parametrize("flags", [("--person", "id"), ("--drop", "id", "--dropouts", 0)])
def test_sites_resume_in_new_processes_and_a_silent_one_is_not_waited_for(cli, monkeypatch, flags):
    prepare(cli, "--rounds", 4, *flags)
    app = federated.server_app("app/agreement.toml")
    assert os.environ["FLWR_TELEMETRY_ENABLED"] == "0"
    from flwr.app import Context, RecordDict
    from flwr.supercore.task_identity import TaskIdentity

    for name in ("task_id", "run_id", "node_id"):
        monkeypatch.setattr(TaskIdentity, f"_{name}", 1)
    monkeypatch.setattr("evenveil.federated.flower.apps._POLL", 0.001)
    clock = iter(range(10**6))
    monkeypatch.setattr("evenveil.federated.flower.apps.monotonic", lambda: next(clock))
    context = Context(1, 1, {}, RecordDict(), {"out": "model", "timeout": 20})
    if "--dropouts" in flags:
        with pytest.raises(ev.InputError, match="'west' did not answer"):
            app(Grid(silent_from=4), context)
        assert not Path("model").exists()
    else:
        app(Grid(silent_from=7), context)
        check_model("model")
        assert any(
            "'west' did not" in note for note in cli("inspect", "model", "--json").json["notes"]
        )


def test_the_server_is_not_told_what_is_wrong_with_a_file(cli):
    prepare(cli)
    Path("north.csv").write_text("81234,44,nurse,female,yes\n20000,30,clerk,male,no\n")
    logged, files = [], SiteFiles("app/agreement.toml", "north.csv", "north.key", "north.ledger")
    site = DeployedSite(files, logged.append)
    said = [site.reply([encode(request)]) for request in (RollCall(), Start(("age",)))]
    assert all(b"its log says why" in reply and b"nurse" not in reply for reply in said)
    assert "repaid" in str(logged[0])
    assert ev.Ledger("north.ledger").spent == (0, 0)


def test_a_site_will_not_resume_on_a_file_that_has_changed(cli):
    """The rows that it kept of each person would now be other rows."""
    prepare(cli, "--person", "id")
    files = SiteFiles("app/agreement.toml", "north.csv", "north.key", "north.ledger")
    site = DeployedSite(files, print)
    site.reply([encode(Start(site.holding.columns()[0]))])
    state = site.suspend()
    DeployedSite(files, print).resume(state)
    header, *rows = Path("north.csv").read_text().splitlines(keepends=True)
    Path("north.csv").write_text(header + rows[0] * len(rows))
    with pytest.raises(ev.InputError, match="has changed"):
        DeployedSite(files, print).resume(state)


def test_a_site_asks_its_database_afresh_for_each_run(cli):
    prepare(cli)
    with closing(sqlite3.connect("north.db")) as database:
        fill_sqlite(database, applicants(300))
        rows = source_of("sqlite:///north.db", "SELECT * FROM data")
        files = SiteFiles("app/agreement.toml", rows, "north.key", "north.ledger")
        site = DeployedSite(files, print)
        site.reply([encode(Start(site.holding.columns()[0]))])
        state = site.suspend()
        DeployedSite(files, print).resume(state)
        database.executescript("DELETE FROM data WHERE age = 40")
    with pytest.raises(ev.InputError, match="has changed"):
        DeployedSite(files, print).resume(state)


def test_a_site_will_not_run_without_a_ledger_or_with_a_strange_key(cli):
    prepare(cli)
    cli("federate", "key", "strange.key")
    site = ["federate", "site", "app/agreement.toml", "north.csv", "--key"]
    assert "needs a ledger" in cli(*site, "north.key").err
    assert "none of the sites" in cli(*site, "strange.key", "--ledger", "north.ledger").err
