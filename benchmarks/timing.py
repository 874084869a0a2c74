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


# A process inherits its parent's peak memory, so a small one stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def in_process(arguments, **environment):
    """The seconds and peak memory of a fresh Python (Linux)."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    return Cost(*map(float, subprocess.check_output(command, env=os.environ | environment).split()))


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
