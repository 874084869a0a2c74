"""Time and memory of reading simulated tracklet tables, each in a fresh process (Linux)."""

import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import print_table

from entscene.features.tracklets import read_tracklets
from entscene.features.writing import write_csv, write_npz

CASES = [("csv", 100_000, 0), ("csv", 1_000_000, 0)]
CASES += [(suffix, rows, 128) for suffix in ("csv", "parquet", "npz") for rows in (10_000, 100_000)]


def write(path, rows, width):
    rng = np.random.default_rng(0)
    start, index = np.cumsum(rng.integers(0, 4, rows)) / 4, np.arange(rows)
    frame = pd.DataFrame({"start": start, "end": start + 0.6, "track": index // 5, "shot": index // 10})
    frame["entity"] = rng.integers(0, 50, rows).astype(str)
    features = rng.standard_normal((rows, width), np.float32)
    if path.suffix == ".npz":
        write_npz(frame, {"features": features}, path)
    elif path.suffix == ".parquet":
        frame.assign(features=list(features)).to_parquet(path)
    else:
        write_csv(frame.join(pd.DataFrame(features).add_prefix("f")), path)


def measure(path):
    began = time.process_time()
    read_tracklets(path)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return time.process_time() - began, int(peak) / 1024


def costs():
    with tempfile.TemporaryDirectory() as folder:
        for suffix, rows, width in CASES:
            path = Path(folder, f"table.{suffix}")
            write(path, rows, width)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, peak = pool.apply(measure, (path,))
            yield suffix, f"{rows:,}", width, f"{seconds:.2f}", f"{peak:.0f}"


if __name__ == "__main__":
    print_table(["Format", "Rows", "Features", "CPU seconds", "Peak MB of the process"], costs())
