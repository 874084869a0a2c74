"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

SHARED = Path(os.environ.get("ENTSCENE_SHARED", Path(__file__).parents[2] / "shared"))
DATA = SHARED / "data"


def require_data():
    if not DATA.is_dir():
        print(f"Skipped: no real data in {SHARED}; set ENTSCENE_SHARED to its folder.")
        sys.exit()


def milliseconds(run, calls, sweeps):
    """Wall and CPU time for each sweep."""
    began = np.array([time.perf_counter(), time.process_time()])
    for _ in range(calls):
        run()
    return 1000 * ([time.perf_counter(), time.process_time()] - began) / sweeps


def in_process(arguments, **environment):
    """Wall seconds and peak gigabytes of a fresh Python (Linux)."""
    began = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
