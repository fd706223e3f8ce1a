"""Give damaged copies of the sample files to their readers, under a cap on time and memory.

    python -m tests.fuzz [--cases N] [--seed S] [LOADER...]

A reader must return or refuse. Each other outcome is printed, and the exit status is 1. Linux only.
"""

import argparse
import faulthandler
import random
import resource
import signal
import tempfile
import traceback
import warnings
from pathlib import Path

from evenveil._base.extras import MissingExtraError
from tests.fuzz import damage
from tests.fuzz.loaders import LOADERS

SECONDS, BYTES = 10, 1 << 30
"""Processor time for one file, and memory beyond what the sound samples took."""


class OutOfTime(BaseException):
    """No reader takes this for damage."""


def _time_is_up(*_):
    raise OutOfTime


def _cap_memory(more):
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + more if more else hard, hard))


def _read(loader, path, content):
    path.write_bytes(content)
    faulthandler.dump_traceback_later(30 * SECONDS, exit=True)  # compiled code ignores the timer
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        loader.read(path)
    except loader.refusal:
        return "refused"
    except (Exception, OutOfTime) as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        return f"{error!r:.150} at {where.filename}:{where.lineno}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()
    return "read"


def fuzz(name, loader, path, cases, seed):
    """Return how many files were mishandled."""
    is_valid = {}
    for sample, content in loader.samples.items():
        path.write_bytes(content)
        try:
            loader.read(path)
        except MissingExtraError:
            continue
        is_valid[sample] = content
    _cap_memory(BYTES)
    outcomes = {"read": 0, "refused": 0, "mishandled": 0}
    for case in range(cases if is_valid else 0):
        rng = random.Random(f"{seed} {case}")
        sample = rng.choice(list(is_valid))
        edit = damage.of_bytes if rng.random() < 0.1 else loader.damage
        outcome = _read(loader, path, edit(rng, is_valid[sample]))
        if outcome not in outcomes:
            print(f"{name}, case {case}, {sample}: {outcome}", flush=True)
        outcomes[outcome if outcome in outcomes else "mishandled"] += 1
    _cap_memory(None)
    print(f"{name:22}", *(f"{n:6} {word}" for word, n in outcomes.items()), flush=True)
    return outcomes["mishandled"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LOADER", help=", ".join(LOADERS))
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    asked, faults = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, _time_is_up)
    with tempfile.TemporaryDirectory() as folder:
        for name in asked.names or LOADERS:
            try:
                loader = LOADERS[name](folder)
            except MissingExtraError as error:
                print(f"{name} is left out. {error}")
                continue
            faults += fuzz(name, loader, Path(folder, "file"), asked.cases, asked.seed)
    return int(faults > 0)


if __name__ == "__main__":
    raise SystemExit(main())
