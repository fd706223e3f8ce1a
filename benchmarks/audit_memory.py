"""The peak memory of `evenveil audit` on 100 million rows of Parquet. The target is 1 GB."""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_PART = 1_000_000
_COMMON = ["--sensitive", "sex", "--sensitive", "race", "--target", "repaid", "--json"]
_SCORES = ["--score", "score", "--threshold", "0.5"]
CASES = {
    "decisions": ["--prediction", "decision"],
    "decisions, private": ["--prediction", "decision", "--epsilon", "1"],
    "scores": _SCORES,
    "scores, private": [*_SCORES, "--epsilon", "1"],
}


def write(path, rows):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, writer = np.random.default_rng(0), None
    for start in range(0, rows, _PART):
        size = min(_PART, rows - start)
        score = rng.random(size, dtype=np.float32)
        part = pa.table(
            {
                "sex": pa.array(["female", "male"]).take(rng.integers(2, size=size)),
                "race": pa.array(["asian", "black", "other", "white"]).take(
                    rng.integers(4, size=size)
                ),
                "repaid": rng.random(size) < score,
                "score": score,
                "decision": score >= 0.5,
            }
        )
        writer = writer or pq.ParquetWriter(path, part.schema)
        writer.write_table(part)
    writer.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    rows, missed = parser.parse_args().rows, False
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.parquet"
        # In a process of its own, since a child's peak starts from its parent's.
        writer = multiprocessing.Process(target=write, args=(path, rows))
        writer.start()
        writer.join()
        print(f"{rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB on disk")
        for case, flags in CASES.items():
            start = time.perf_counter()
            command = [sys.executable, "-m", "evenveil", "audit", path, *_COMMON, *flags]
            child = subprocess.Popen(command, stdout=subprocess.PIPE)
            result = json.load(child.stdout)
            usage = os.wait4(child.pid, 0)[2]
            assert abs(result["rows"] - rows) < 1_000
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            missed |= peak >= 1e9
            print(f"{case}: {peak / 1e6:,.0f} MB, {time.perf_counter() - start:.0f} s", flush=True)
    return missed


if __name__ == "__main__":
    raise SystemExit(main())
