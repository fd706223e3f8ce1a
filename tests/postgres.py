"""A real PostgreSQL server on loopback, with a password."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "s3cr@t/pa ss"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running():
    """Yield the server's URL. It refuses to run as root, so root lends it to nobody."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    programs, user, port = (
        Path(found).resolve().parent,
        "nobody" if os.geteuid() == 0 else None,
        free_port(),
    )

    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs / program, "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        access = [
            "--username",
            "lender",
            "--pwfile",
            f"{folder}/password",
            "--auth",
            "scram-sha-256",
        ]
        run("initdb", *access, "--encoding", "UTF8", "--locale", "C", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -k '' -F -c timezone=Asia/Kolkata"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "--options", settings)
        try:
            yield f"postgresql://lender:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")
