"""Train a fair model on a machine that sees no row, group or weight.

    python examples/encrypted_learning.py [ROWS [ROUNDS]]

A lender has Adult's features and labels, and the key. A registry has each person's sex. The
evaluator runs in its own process, and gets nothing but a public key and ciphertexts.
"""

import multiprocessing
import sys
from importlib import resources

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from evenveil.crypto import PublicKey
from evenveil.encrypted import EncryptedLogisticRegression


def census():
    """Return the features, labels and sexes, and which rows are for training."""
    table = pl.read_csv((resources.files("evenveil") / "data" / "adult.csv.gz").read_bytes())
    X = table.select(  # scaled by round, public figures
        (pl.col("education_num") - 10) / 3,
        gain=2 * (pl.col("capital_gain") > 5000),
        married=2 * (pl.col("marital_status") == "Married-civ-spouse") - 1,
        wife=2 * (pl.col("relationship") == "Wife"),
    )
    columns = (X, table["income"] == ">50K", table["sex"], table["split"] == "train")
    return [column.to_numpy() for column in columns]


def evaluator(protocol, line):
    def ask(request):
        line.send_bytes(b"?" + request)
        return line.recv_bytes()

    public = PublicKey.from_bytes(line.recv_bytes())
    same_rows = [line.recv_bytes(), line.recv_bytes()]
    line.send_bytes(b"=" + protocol.fit(public, [same_rows], ask))


def main(rows=4096, rounds=8):
    X, y, sex, training = census()
    used, held_out = np.flatnonzero(training)[:rows], ~training
    protocol = EncryptedLogisticRegression(groups=["Female", "Male"], rounds=rounds)
    print(protocol.guarantee, end="\n\n")

    spawner = multiprocessing.get_context("spawn")  # a forked process would inherit the secret key
    line, far_end = spawner.Pipe()
    process = spawner.Process(target=evaluator, args=(protocol, far_end), daemon=True)
    process.start()
    far_end.close()

    secret = protocol.scheme.generate()
    line.send_bytes(secret.public.to_bytes())
    line.send_bytes(protocol.encrypt(secret.public, X[used], y[used]))
    # The registry would send this itself: the lender's key could open it.
    line.send_bytes(protocol.encrypt(secret.public, sensitive_features=sex[used]))
    while (message := line.recv_bytes()).startswith(b"?"):
        line.send_bytes(protocol.assist(secret, message[1:]))
    weights, intercept = protocol.decrypt(secret, message[1:])
    process.join()

    plain = LogisticRegression().fit(X[used], y[used]).predict(X[held_out])
    for name, decided in {"Plain": plain, "Fair": X[held_out] @ weights + intercept > 0}.items():
        gap = np.ptp([decided[sex[held_out] == group].mean() for group in protocol.groups])
        print(f"{name}: accuracy {np.mean(decided == y[held_out]):.3f}, gap {gap:.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
