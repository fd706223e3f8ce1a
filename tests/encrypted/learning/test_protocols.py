import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge

import evenveil as ev
from evenveil import crypto, encrypted
from evenveil._base import envelope
from evenveil.catalogue import methods_in
from evenveil.encrypted import EncryptedLinearRegression, EncryptedScoring
from evenveil.encrypted.learning import arithmetic
from evenveil.encrypted.learning.assisted import MASK, Helper
from tests.encrypted.learning.parties import fitted, keys, line

METHODS = [m for m in methods_in("encrypted") if m.object.startswith("evenveil.encrypted:")]
METHODS = [method for method in METHODS if method.name != "encrypted-group-rule"]

REGRESSION = EncryptedLinearRegression()
X = np.array([[1.0, 2.0], [0.5, -1.0], [-2.0, 0.0]])
NEEDS = {"groups": ["a", "b"], "classes": ["a", "b"], "n_states": 2, "n_actions": 2}


def helper(log=None):
    return Helper(REGRESSION, keys(REGRESSION)[1], line(REGRESSION, log))


def parts(message):
    return envelope.unseal(message, message.split(b'"kind": "')[1].split(b'"')[0].decode())


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_each_protocol_says_who_learns_what_and_can_be_sent_to_a_process(method):
    protocol = method.make(**{name: NEEDS[name] for name in NEEDS.keys() & method.defaults()})
    promise = protocol.guarantee
    assert not hasattr(promise, "epsilon")
    assert len(promise.learns) >= 2
    assert ("give away a CKKS key" in str(promise)) == isinstance(protocol.scheme, crypto.CKKS)
    assert pickle.loads(pickle.dumps(protocol)) == protocol


@pytest.mark.parametrize("values", [[3.0], np.linspace(-4, 4, 100)])
def test_the_key_holder_sees_only_masks_and_answers_only_with_ciphertexts(values):
    (secret, public), log = keys(REGRESSION), []
    x = public.encrypt(values, bound=4)
    for _ in range(2):
        assert secret.decrypt(helper(log).scaled(x, 0.5)) == pytest.approx(
            np.divide(values, 2), abs=1e-5
        )
    blocks = [public.read(parts(request)[1][0])._blocks[0] for request, _ in log]
    first, second = (np.array(secret._open(block)) / MASK for block in blocks)  # unused slots too
    assert stats.kstest(np.append(first, second), "norm").pvalue > 1e-9
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.12
    header, (answer,) = parts(log[0][1])
    assert set(header["facts"]) == {"request"}
    assert public.read(answer).depth == 2


def test_requests_do_not_depend_on_the_data_and_nothing_sent_holds_the_secret_key():
    protocol, views = EncryptedLinearRegression(alpha=1, bound=2), []
    secret, public = keys(protocol)
    for rows in (X, X * 0):
        log, table = [], protocol.encrypt(public, rows, rows[:, 0])
        result = protocol.fit(public, table, line(protocol, log))
        views.append([parts(request)[0]["facts"] for request, _ in log])
        plain = Ridge(3, fit_intercept=False).fit(np.column_stack([rows, np.ones(3)]), rows[:, 0])
        assert np.append(*protocol.decrypt(secret, result)) == pytest.approx(plain.coef_, abs=1e-3)
    assert views[0] == views[1]
    piece = secret._parts[0][200:232]
    assert not any(piece in sent for sent in (table, result, *(m for pair in log for m in pair)))


def test_a_reply_is_new_each_time_and_its_header_says_nothing_of_the_model():
    protocol = EncryptedScoring()
    public = keys(protocol)[1]
    query = protocol.encrypt(public, X)
    small, large = (LinearRegression().fit(X, size * X[:, 0]) for size in (1, 900))
    replies = [parts(protocol.score(public, query, model))[1][0] for model in (small, small, large)]
    assert len(set(replies)) == 3
    assert len({(public.read(r).bound, public.read(r).depth) for r in replies}) == 1


@settings(max_examples=3)
@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(0.01, 1)), min_size=1, max_size=20))
def test_division(pairs):
    secret, public = keys(REGRESSION)
    above, below = np.transpose(pairs)
    sent = (public.encrypt(part, bound=1) for part in (above, below))
    found = arithmetic.divide(helper(), *sent, 0.01, 100)
    assert secret.decrypt(found) == pytest.approx(above / below, rel=1e-3, abs=1e-3)


def test_comparison_is_right_outside_its_margin():
    secret, public = keys(REGRESSION)
    x = np.geomspace(arithmetic.MARGIN, 1, 2000) * np.resize([1, -1], 2000)
    found = arithmetic.step(helper(), public.encrypt(x, bound=1))
    assert secret.decrypt(found) == pytest.approx((x > 0) * 1.0, abs=1e-3)


def test_a_wrong_key_a_cut_message_and_other_settings_are_named():
    secret, public = keys(REGRESSION)
    table, ask = REGRESSION.encrypt(public, X, X[:, 0]), line(REGRESSION)
    for message, arguments in {
        "Wrong key": (REGRESSION.scheme.generate().public, table, ask),
        "these settings need": (keys(EncryptedScoring())[1], table, ask),
        "takes a public key": (secret, table, ask),
        "cut short": (public, table[:-1], ask),
        "made with bound=3.0": (public, EncryptedLinearRegression(bound=3).encrypt(public, X), ask),
        "holds a k-means table": (public, encrypted.EncryptedKMeans().encrypt(public, X), ask),
        "No owner gave y": (public, REGRESSION.encrypt(public, X), ask),
        "Several owners gave y": (public, [[table, table]], ask),
        "the same rows": (public, [[table, REGRESSION.encrypt(public, X[:2])]], ask),
        "the same columns": (public, [table, REGRESSION.encrypt(public, X[:, :1], X[:, 0])], ask),
        "no tables": (public, [], ask),
        "not an evenveil": (public, table, lambda request: None),
    }.items():
        with pytest.raises(ev.InputError, match=message):
            REGRESSION.fit(*arguments)


def test_a_key_holder_who_dies_or_repeats_an_answer_stops_the_run():
    def dead(request):
        raise EOFError

    log, public = [], keys(REGRESSION)[1]
    x = public.encrypt([1, 2], bound=2)
    helper(log).scaled(x, 1)
    for ask, message in [(dead, "stopped answering"), (lambda _: log[0][1], "the last request")]:
        with pytest.raises(ev.InputError, match=message):
            Helper(REGRESSION, public, ask).scaled(x, 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pl.DataFrame({"age": [1.0, 39.0], "ok": [0, 1]}), "further from zero than 4, in 'age'"),
        ([[1.0, np.inf]], "further from zero"),
        ([[1.0, None]], "no blanks"),
        ([["a", "1"]], "Encode text first"),
        (np.empty((0, 2)), "must hold numbers"),
    ],
)
def test_rows_that_cannot_be_encrypted_are_named(rows, message):
    with pytest.raises(ev.InputError, match=message):
        EncryptedScoring().encrypt(keys(EncryptedScoring())[1], rows)


def test_columns_in_another_order_are_refused():
    public, frame = keys(REGRESSION)[1], pl.DataFrame(X, schema=["a", "b"])
    tables = [
        REGRESSION.encrypt(public, frame[order], X[:, 0]) for order in (["a", "b"], ["b", "a"])
    ]
    with pytest.raises(ev.InputError, match="in the same order"):
        fitted(REGRESSION, tables)
    protocol, model = EncryptedScoring(), LinearRegression().fit(frame, X[:, 0])
    public = keys(protocol)[1]
    with pytest.raises(ev.InputError, match="not in their order"):
        protocol.score(public, protocol.encrypt(public, frame["b", "a"]), model)


def test_the_example_trains_with_the_evaluator_in_its_own_process():
    script = Path(__file__).parents[3] / "examples" / "encrypted_learning.py"
    command = [sys.executable, script, "2000", "2"]
    printed = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=600
    ).stdout
    plain, fair = (float(row.split()[-1]) for row in printed.splitlines()[-2:])
    assert fair < plain / 2
