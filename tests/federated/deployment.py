"""A real SuperLink and SuperNodes on loopback, with TLS and node authentication."""

import contextlib
import datetime
import ipaddress
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import ec

from evenveil.federated.flower.telemetry import SETTINGS

PATIENCE = 300
"""Seconds. Only a broken run waits this long, however busy the machine is."""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class Deployment:
    """Runs commands in `folder`, whose Flower settings are in app/.flwr, and ends them on exit."""

    def __init__(self, folder, nodes):
        self.folder, self.running = Path(folder), {}
        port, *self.ports = free_ports(1 + nodes)
        self.port, self.address = port, f"127.0.0.1:{port}"
        self.env = os.environ | SETTINGS | {"FLWR_HOME": str(self.folder / "app" / ".flwr")}
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{self.env['PATH']}"
        self.env["NO_PROXY"] = self.env["no_proxy"] = "127.0.0.1"
        self._write_certificate()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for name in reversed(self.running):  # clients first, so that none is left to retry
            if name == "link":  # it must end its executor itself, which is in no group of ours
                self.running[name].terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.running[name].wait(20)
            self.kill(name)

    def start(self, name, *command):
        with (self.folder / f"{name}.log").open("w") as log:
            self.running[name] = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self, name):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.running[name].pid, signal.SIGKILL)
        self.running[name].wait()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def wait_for(self, name, text):
        end = time.monotonic() + PATIENCE
        while True:
            ended = self.running[name].poll() is not None or time.monotonic() > end
            if text in self.log(name):
                return
            assert not ended, self.log(name)
            time.sleep(0.2)

    def run(self, name, *command):
        self.start(name, *command)
        assert self.running[name].wait(PATIENCE * 2) == 0, self.log(name)
        return self.log(name)

    def start_flower(self, *flags):
        """Start the SuperLink, and a registered SuperNode with each list of `flags`."""
        tls = ["--ssl-certfile=link.crt", "--ssl-keyfile=link.key", "--ssl-ca-certfile=link.crt"]
        where = ["--host", "127.0.0.1", "--port", self.port]
        self.start("link", "flower-superlink", *where, *tls, "--enable-supernode-auth")
        self.wait_for("link", "Uvicorn running")
        for node, (port, own) in enumerate(zip(self.ports, flags, strict=True)):
            self._write_node_key(self.folder / f"node{node}")
            self.run(f"register{node}", "flwr", "supernode", "register", f"node{node}.pub")
            link = ["--superlink", self.address, "--root-certificates=link.crt"]
            auth = ["--auth-supernode-private-key", f"node{node}"]
            where = ["--host", "127.0.0.1", "--port", port]
            self.start(f"node{node}", "flower-supernode", *link, *auth, *where, *own)
        for node in range(len(flags)):
            self.wait_for(f"node{node}", "SuperNode ID")

    def start_sites(self, names):
        """Each has NAME.csv, NAME.key and NAME.ledger."""
        for name, port in zip(names, self.ports, strict=True):
            files = [f"{name}.csv", "--key", f"{name}.key", "--ledger", f"{name}.ledger"]
            command = ["evenveil", "federate", "site", "app/agreement.toml", *files]
            self.start(name, *command, "--port", port)
        for name in names:
            self.wait_for(name, "is waiting")

    def _write_certificate(self):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        name, day = x509.Name.from_rfc4514_string("CN=superlink"), datetime.timedelta(days=1)
        here = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        signed = draft.add_extension(here, False).sign(key, hashes.SHA256())
        (self.folder / "link.crt").write_bytes(signed.public_bytes(form.Encoding.PEM))
        secret = key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())
        (self.folder / "link.key").write_bytes(secret)

    @staticmethod
    def _write_node_key(path):
        key, plain = ec.generate_private_key(ec.SECP384R1()), form.NoEncryption()
        path.write_bytes(key.private_bytes(form.Encoding.PEM, form.PrivateFormat.OpenSSH, plain))
        public = key.public_key().public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH)
        path.with_suffix(".pub").write_bytes(public)
