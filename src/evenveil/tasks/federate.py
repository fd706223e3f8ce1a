"""Simulate a federation on files, and write the Flower app of a real one."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w

from evenveil._base import (
    InputError,
    Json,
    PathLike,
    Progress,
    Source,
    check_new_folder,
    write_atomically,
)
from evenveil.federated.aggregation.masks import new_keys, public_text, write_key
from evenveil.federated.agreement import Agreement, Member
from evenveil.federated.flower.telemetry import SETTINGS
from evenveil.federated.simulation import Simulation
from evenveil.scorecard.state import ScorecardState
from evenveil.tasks.model_files.describe import describe
from evenveil.tasks.train.data import HeldOut, read_held_out

_APP = '''"""The Flower app of one evenveil federation."""

from pathlib import Path

from evenveil.federated import client_app, server_app

server = server_app(Path(__file__).with_name("agreement.toml"))
client = client_app()
'''


def simulate_files(
    paths: Sequence[Source],
    site_ledgers: Sequence[Path],
    test: PathLike | None,
    progress: Progress,
    **settings: Any,
) -> tuple[ScorecardState, Json, HeldOut | None]:
    """Return the model, what there is to say of it, and the rows of the `test` file."""
    names = [path.name.partition(".")[0] for path in paths]
    if len(set(names)) < len(names) or not all(names):
        names = [str(path)[-200:] for path in paths]
    if site_ledgers and len(site_ledgers) != len(paths):
        raise InputError("Give one --site-ledger for each file, in the same order.")
    ledgers = dict(zip(names, site_ledgers, strict=False))
    run = Simulation(dict(zip(names, paths, strict=True)), site_ledgers=ledgers, **settings)
    held_out = read_held_out(test, run.check(), run.agreement.schema, run.agreement.person)
    saved = run.run(progress)
    return saved, dict(describe(saved.model)) | {"traffic": vars(run.server.traffic)}, held_out


def write_app(
    folder: Path, sites: Sequence[str], superlink: str, certificate: Path | None, **settings: Any
) -> list[Path]:
    """Write the app into a new `folder`. Each of `sites` is NAME=KEY, or a name that needs a key.

    Return the paths of the keys that were made.
    """
    pairs = [[part.strip() for part in site.partition("=")[::2]] for site in sites]
    made = {place: new_keys(1)[0] for place, (_, key) in enumerate(pairs) if not key}
    keys = [public_text(made[p]) if p in made else key.lower() for p, (_, key) in enumerate(pairs)]
    agreement = Agreement(tuple(map(Member, (name for name, _ in pairs), keys)), **settings)
    if certificate is None and superlink.rpartition(":")[0] not in ("127.0.0.1", "localhost"):
        raise InputError("A SuperLink on another machine needs TLS. Give --root-certificates.")
    check_new_folder(folder)

    home = folder.resolve() / ".flwr"
    home.mkdir(parents=True)
    agreement.save(folder / "agreement.toml")
    trust = {"root-certificates": str(certificate.resolve())} if certificate else {"insecure": True}
    links = {"superlink": {"default": "evenveil", "evenveil": {"address": superlink, **trust}}}
    exported = SETTINGS | {"FLWR_HOME": str(home)}
    files = {
        "evenveil_app.py": _APP,
        "pyproject.toml": tomli_w.dumps(_project(folder.resolve() / "model.evenveil")),
        ".flwr/config.toml": tomli_w.dumps(links),
        "flower.env": "".join(f"export {k}={shlex.quote(v)}\n" for k, v in exported.items()),
        ".gitignore": "*.key\n.flwr/\n",
    }
    for name, text in files.items():
        write_atomically(folder / name, text.encode())
    paths = {place: folder / f"site-{place + 1}.key" for place in made}
    for place, path in paths.items():
        write_key(path, made[place])
    return list(paths.values())


def _project(out: Path) -> Json:
    app = {
        "publisher": "evenveil",
        "components": {"serverapp": "evenveil_app:server", "clientapp": "evenveil_app:client"},
        "config": {"out": str(out), "timeout": 120},
    }
    about = "Private and fair training over several sites."
    project = {"name": "evenveil-app", "version": "1.0.0", "description": about}
    project |= {"license": "Apache-2.0"}
    return {"project": project | {"dependencies": []}, "tool": {"flwr": {"app": app}}}
