"""`evenveil serve` beside MLflow's scoring server with boosting: 16 clients send single rows.

Each server has one worker, on loopback. Each client keeps its connection open, and sends its next
row of Adult when it has an answer. evenveil's answers are checked against `predict`.
"""

import argparse
import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}

import mlflow.sklearn
import numpy as np
from one_row import boosting
from real_tables import adult

import evenveil as ev

HOST, CLIENTS, PATIENCE = "127.0.0.1", 16, 120


@contextlib.contextmanager
def serving(command, folder):
    """Start a server on a free port, and yield that once it is healthy."""
    with socket.create_server((HOST, 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", *command.split(), "--host", HOST, "--port", str(port)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen(
        command, cwd=folder, env=os.environ | {"PATH": path}, start_new_session=True, **quiet
    )
    try:
        deadline = time.monotonic() + PATIENCE
        while not is_healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{command[2]} did not start.")
            time.sleep(0.2)
        yield port
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def is_healthy(port):
    with contextlib.suppress(OSError), contextlib.closing(connect(port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def connect(port):
    return http.client.HTTPConnection(HOST, port, timeout=PATIENCE)


def client(port, path, bodies):
    """Return the seconds and the answer of each request; None for one that was lost."""
    results = []
    with contextlib.closing(connect(port)) as connection:
        for body in bodies:
            start, answer = time.perf_counter(), None
            try:
                connection.request("POST", path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                content = response.read()
                answer = json.loads(content) if response.status == 200 else None
            except (OSError, http.client.HTTPException):
                connection.close()
            results.append((time.perf_counter() - start, answer))
    return results


def load(name, port, path, requests):
    """Return the requests answered each second, and the answers."""
    bodies = [json.dumps(request).encode() for request in requests]
    client(port, path, bodies[:CLIENTS])
    parts, start = np.array_split(np.arange(len(bodies)), CLIENTS), time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        runs = pool.map(lambda part: client(port, path, [bodies[row] for row in part]), parts)
        waits, answers = zip(*(result for run in runs for result in run), strict=True)
    rate = len(bodies) / (time.perf_counter() - start)
    middle, tail = 1_000 * np.quantile(waits, [0.5, 0.99])
    print(
        f"{name}: {rate:,.0f} requests a second; median {middle:.0f} ms, 99th percentile "
        f"{tail:.0f} ms; {answers.count(None)} of {len(bodies):,} lost"
    )
    return rate, answers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=3_200)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers stop too
    train, test = adult()
    new = test.X.assign(sex=test.groups).head(parser.parse_args().requests)
    model = ev.PrivateFairClassifier(1.0).fit(train.X, train.y, sensitive_features=train.groups)
    peer, features = boosting(train), new.drop(columns="sex")
    with tempfile.TemporaryDirectory() as folder:
        ev.save(model, Path(folder) / "model.evenveil")
        options = {"serialization_format": "cloudpickle", "pip_requirements": []}
        mlflow.sklearn.save_model(peer, Path(folder) / "peer", **options)
        with serving("evenveil serve model.evenveil", folder) as port:
            requests = [{"rows": [record]} for record in new.to_dict("records")]
            rate, answers = load("evenveil, with reasons", port, "/decide", requests)
        with serving("mlflow models serve -m peer --env-manager local", folder) as port:
            records = json.loads(features.to_json(orient="records"))
            requests = [{"dataframe_records": [record]} for record in records]
            theirs, _ = load("MLflow with boosting", port, "/invocations", requests)
    print(f"evenveil answers {rate / theirs:.1f} times as many (target 1)")
    decided = [answer and answer["rows"][0]["decision"] for answer in answers]
    if decided != model.predict(new).tolist():
        raise SystemExit("An answer was lost, or differs from that of predict.")
    return rate < theirs


if __name__ == "__main__":
    raise SystemExit(main())
