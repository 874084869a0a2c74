"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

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


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def in_process(arguments, **environment):
    """The seconds and peak memory of a fresh Python (Linux)."""
    began = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, stdout=subprocess.DEVNULL
    )
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise RuntimeError(f"{arguments} failed")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def print_table(header, rows):
    """Each row appears as soon as it is made."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def show(title, rows):
    """Print a DataFrame or a list of dicts."""
    table = pd.DataFrame(rows).map(lambda cell: f"{cell:.3f}" if isinstance(cell, float) else cell)
    print(f"{title}\n")
    print_table(table.columns, table.to_numpy())
