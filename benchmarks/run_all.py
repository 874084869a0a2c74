"""Every benchmark in turn, each beside its peers, as one Markdown page. It takes a few hours on two cores.

pip install ".[benchmarks]" && python benchmarks/run_all.py > figures.md
"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = (
    "commands",
    "sweeps",
    "sticky",
    "samplers",
    "accuracy",
    "paper_tables",
    "tables",
    "video",
    "story",
    "whole_videos",
)

if __name__ == "__main__":
    failed = []
    for name in SCRIPTS:
        print(f"## {name}\n", flush=True)
        if subprocess.call([sys.executable, Path(__file__).with_name(f"{name}.py")]):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
