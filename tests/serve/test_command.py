"""The real command, on a loopback port."""

import datetime
import json
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPSConnection

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from evenveil._base.extras import require
from tests.records import AS_JSON, model_of

TOKEN = "0123456789abcdef"


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv("EVENVEIL_TOKEN", raising=False)


def certificate():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return made.sign(key, hashes.SHA256()).public_bytes(pem) + private


def test_sixteen_clients_are_answered_and_nothing_is_logged(saved, tmp_path):
    require("uvicorn", "serve")
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    (tmp_path / "cert").write_bytes(certificate())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(tmp_path / "cert")
    context.check_hostname = False
    flags = ["--port", "0", "--token-file", "token", "--tls-cert", "cert"]
    command = [sys.executable, "-m", "evenveil", "serve", saved(), *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def ask(row, token=TOKEN):
        with closing(HTTPSConnection("127.0.0.1", port, context=context, timeout=60)) as client:
            headers = {"Authorization": f"Bearer {token}"}
            client.request("POST", "/decide?name=zanzibar", json.dumps({"rows": [row]}), headers)
            return json.load(client.getresponse())

    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as server:
        try:
            said, _, port = server.stdout.readline().strip().rpartition(":")
            assert said == "Listening on https://127.0.0.1"
            port = int(port)
            with ThreadPoolExecutor(16) as pool:
                decided = [answer["rows"][0]["decision"] for answer in pool.map(ask, AS_JSON[:96])]
            assert decided == model_of("cut-offs").predict(AS_JSON[:96]).tolist()
            assert "Bearer" in ask(AS_JSON[0], "wrong")["detail"]
            assert ask({"city": "zanzibar"})["field"] == "income"
            assert ask(AS_JSON[0] | {"sex": "zanzibar"})["rows"][0]["flags"] == ["sex: unknown"]
            server.send_signal(signal.SIGINT)
            assert (server.communicate(timeout=60)[0], server.returncode) == ("", 0)
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--host", "::"], "needs a token"),
        (["--token-file", "short"], "16 to 1,000"),
        (["--token-file", "absent"], "absent"),
        (["--token", TOKEN], "--token"),
        (["--port", "70000"], "--port"),
        (["--max-rows", "0"], "--max-rows"),
        (["--dates", "sideways"], "day-first"),
        (["--port", "0", "--tls-cert", "short"], "PEM"),
    ],
)
def test_bad_flags_stop_it(cli, saved, tmp_path, flags, said):
    require("uvicorn", "serve")
    (tmp_path / "short").write_text("hunter2")
    ran = cli("serve", saved(), *flags)
    assert ran.status == 2
    assert said in ran.err
    assert "hunter2" not in ran.err


def test_an_empty_token_and_a_taken_port_stop_it(cli, saved, monkeypatch):
    require("uvicorn", "serve")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in cli("serve", saved(), "--port", taken.getsockname()[1]).err
    monkeypatch.setenv("EVENVEIL_TOKEN", "")
    assert "EVENVEIL_TOKEN must be" in cli("serve", saved()).err
