import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pandas as pd
import pytest
from dialogues import QUICK, dialogue

import entscene
from entscene.api.executors import run_jobs
from entscene.cli import main

TABLE = dialogue(["ab", "cd", "ae", "bcf"])
GRID = {"gaps": [True, False], "duration": [True, False]}


def test_results_keep_the_order_of_the_jobs():
    def late(seconds):
        time.sleep(seconds)
        return seconds

    with ThreadPoolExecutor(2) as pool:
        found = run_jobs(late, {"slow": (0.05,), "quick": (0,)}, pool)
        assert list(found.items()) == [("slow", 0.05), ("quick", 0)]
        assert pool.submit(late, 0).result() == 0, "the caller's executor stays open"


def test_a_failure_is_raised_and_cancels_the_rest():
    begun = []

    def job(number):
        begun.append(number)
        time.sleep(0.02)
        return 1 / number

    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        run_jobs(job, {str(number): (number,) for number in range(100)}, pool)
    assert len(begun) < 100


@pytest.mark.slow
def test_videos_fitted_in_other_processes_give_the_same_result():
    tables, apart = [TABLE, dialogue(["ab", "cd"], video="recap")], {"shared_entities": False}
    here = entscene.fit(tables, settings=apart, **QUICK)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        there = entscene.fit(tables, settings=apart, executor=pool, **QUICK)
    pd.testing.assert_frame_equal(there.matches, here.matches)
    assert there.posterior.equals(here.posterior)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_ablation(tmp_path):
    distributed = pytest.importorskip("distributed")
    entscene.ablate(TABLE, GRID, **QUICK).save(tmp_path / "here")
    TABLE.to_csv(tmp_path / "turns.csv", index=False)
    arguments = "--grid gaps=true,false --grid duration=true,false --chains 2 --warmup 30 --draws 40"

    def kill_a_busy_worker(cluster):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            for worker in list(cluster.scheduler.workers.values()):
                if worker.executing:
                    os.kill(worker.pid, signal.SIGKILL)
                    return worker.address
            time.sleep(0.02)

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        ThreadPoolExecutor(1) as background,
    ):
        killed = background.submit(kill_a_busy_worker, cluster)
        where = ["--scheduler", cluster.scheduler_address, "--out", str(tmp_path / "there")]
        assert main(["ablate", str(tmp_path / "turns.csv"), *arguments.split(), *where]) == 0
        assert killed.result() is not None
        assert killed.result() not in cluster.scheduler.workers

    for name in ("ablation.csv", "pointwise.csv", "checks.csv"):
        here, there = (
            pd.read_csv(tmp_path / place / name).filter(regex="^(?!seconds)") for place in ("here", "there")
        )
        pd.testing.assert_frame_equal(there, here, check_exact=True)


def test_a_malformed_address_is_refused():
    pytest.importorskip("distributed")
    with pytest.raises(entscene.InputError, match="No Dask scheduler"):
        run_jobs(abs, {"one": (1,)}, "nonsense://")
