"""A short, seeded run of `python -m tests.fuzz`, whose caps need a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

PLANTED = """
from tests.fuzz import __main__ as fuzz, damage, loaders

def read(path):
    if path.read_bytes() != b"sound":
        {fault}

fuzz.SECONDS = 0.1
loaders.LOADERS["planted"] = lambda _: loaders.Loader({{"": b"sound"}}, damage.of_bytes, read)
raise SystemExit(fuzz.main())
"""


def python(*arguments):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)


def test_a_damaged_file_is_read_or_refused_within_the_caps():
    ran = python("-m", "tests.fuzz", "--cases", "100")
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize(
    ("fault", "said"), [("bytes(1 << 31)", "MemoryError"), ("while True: pass", "OutOfTime")]
)
def test_the_caps_bite(fault, said):
    ran = python("-c", PLANTED.format(fault=fault), "--cases", "3", "planted")
    assert ran.returncode == 1
    assert said in ran.stdout
