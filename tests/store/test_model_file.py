"""Whatever a model file holds, it either loads as a working model or raises InputError."""

import copy
import io
import json
import random
import zipfile

import numpy as np
import pytest

import evenveil as ev
from evenveil.report.result import Report
from evenveil.scorecard.reasons import decision_table
from evenveil.store.archive import MAX_BYTES
from evenveil.tables.frames import as_column, as_table
from evenveil.tasks.model_files.describe import describe
from evenveil.tasks.model_files.opening import open_model
from tests.people import FEATURES, applicants

PEOPLE = applicants(3000)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "m.evenveil"
    model = ev.PrivateFairClassifier(epsilon=3.0, pos_label="yes", noise=ev.InsecureSeed(0))
    ev.save(model.fit(PEOPLE[FEATURES], PEOPLE["repaid"], sensitive_features=PEOPLE["sex"]), path)
    return path


@pytest.fixture
def members(whole):
    with zipfile.ZipFile(whole) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def pack(tmp_path):
    def write(members, method=zipfile.ZIP_STORED):
        with zipfile.ZipFile(tmp_path / "m.evenveil", "w", method) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return tmp_path / "m.evenveil"

    return write


def npy(array):
    np.save(content := io.BytesIO(), array, allow_pickle=True)
    return content.getvalue()


def refused(path):
    """Say whether the file is refused. If it is not, use it in every way."""
    try:
        model = open_model(path)
        table = as_table(PEOPLE[:20], "X")
        groups = [table["sex"]] * len(model.sensitive)
        decisions = model.decide(table, groups, model.layout.notation, None, lambda _: None)
        decision_table(model, decisions, as_column(model.labels, "labels"), True)
        result = describe(model)
    except ev.InputError:
        return True
    assert json.dumps(result, allow_nan=False)
    assert repr(Report(result))
    return False


def test_a_model_is_written_back_byte_for_byte(whole, tmp_path):
    ev.save(ev.load(whole), tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == whole.read_bytes()
    assert not refused(whole)


def test_every_truncation_is_refused(whole, tmp_path):
    content = whole.read_bytes()
    for length in [*range(0, len(content), 197), len(content) - 1]:
        (tmp_path / "cut").write_bytes(content[:length])
        assert refused(tmp_path / "cut")


def test_a_changed_byte_is_refused_or_changes_nothing(whole, tmp_path):
    rng, content = random.Random(0), whole.read_bytes()
    for _ in range(150):
        changed = bytearray(content)
        changed[rng.randrange(len(content))] ^= rng.randrange(1, 256)
        (tmp_path / "changed").write_bytes(changed)
        try:
            ev.save(ev.load(tmp_path / "changed"), tmp_path / "copy")
        except ev.InputError:
            continue
        assert (tmp_path / "copy").read_bytes() == content


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield (*path, key)
            yield from places(item, (*path, key))


def test_an_edited_manifest_is_refused_or_works(members, pack):
    manifest = json.loads(members["manifest.json"]) | {"settings": {}}
    odd = {str: ["", "\ud800"], list: [[]], int: [-1, 10**30], float: [-1.0, 0, 1e308]}
    outcomes = []
    for *parents, key in places(manifest):
        for choice in range(4):
            parent = edited = copy.deepcopy(manifest)
            for step in parents:
                parent = parent[step]
            values = [None, *odd.get(type(parent[key]), [])]
            if choice < len(values):
                parent[key] = values[choice]
                outcomes.append(refused(pack(members | {"manifest.json": json.dumps(edited)})))
    assert np.mean(outcomes) > 0.5


def test_an_edited_array_is_refused_or_works(members, pack):
    outcomes = []
    for name in members.keys() - {"manifest.json"}:
        array = np.load(io.BytesIO(members[name]))
        for edited in (array[1:], array[None], array + 10**9, -array - 1, array * 0, np.array(1.0)):
            outcomes.append(refused(pack(members | {name: npy(edited)})))  # noqa: PERF401
    assert np.mean(outcomes) > 0.5


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("arrays/0.npy", npy(np.array([print], dtype=object)), "damaged"),
        ("arrays/0.npy", npy(np.array([np.nan])), "damaged"),
        (
            "arrays/0.npy",
            npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }"),
            "damaged",
        ),
        ("../extra", b"", "damaged"),
        ("manifest.json", b"[" * 100_000, "damaged"),
        ("manifest.json", b'{"format": 3}', "Upgrade"),
        ("manifest.json", b'{"format": 1, "kind": "os.system", "content": {}}', "damaged"),
    ],
    ids=["pickle", "nan", "huge shape", "extra member", "deep", "newer", "unknown kind"],
)
def test_a_bad_member_is_refused(members, pack, name, content, cause):
    with pytest.raises(ev.InputError, match=cause):
        ev.load(pack(members | {name: content}))


def test_a_zip_bomb_is_refused_unopened(members, pack):
    path = pack(members | {"arrays/0.npy": bytes(MAX_BYTES)}, zipfile.ZIP_DEFLATED)
    assert path.stat().st_size < 1 << 20
    with pytest.raises(ev.InputError, match="too large"):
        ev.load(path)


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ev.InputError, match="too large"):
        ev.load(tmp_path / "big")
