"""Runs independent jobs in this process, on any `concurrent.futures` executor, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from tqdm.auto import tqdm

from entscene.features.errors import InputError

_Outcome = TypeVar("_Outcome")
_CONNECT_SECONDS = 10


@contextmanager
def open_executor(where: Any) -> Iterator[Executor | None]:
    """An executor from an executor, a Dask client, a Dask scheduler's address or None.

    Only a connection that is opened here is closed here.
    """
    if where is None or isinstance(where, Executor):
        yield where
    elif isinstance(where, str):
        with _connect(where) as client, open_executor(client) as executor:
            yield executor
    elif hasattr(where, "get_executor"):
        # Impure, since Dask would otherwise hash every table to name its task.
        yield where.get_executor(pure=False)
    else:
        raise InputError(
            f"executor must be a concurrent.futures executor, a Dask client or its address, not {where!r}."
        )


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from error


def run_jobs(
    function: Callable[..., _Outcome],
    jobs: Mapping[str, tuple],
    executor: Any = None,
    *,
    progress: bool = False,
) -> dict[str, _Outcome]:
    """`function(*arguments)` for each named job, in the order given.

    Jobs carry their own data and seeds, so it does not matter where or how often one runs. The first
    failure is raised, and cancels the jobs that have not begun.
    """
    bar = partial(tqdm, total=len(jobs), unit=" jobs", disable=None if progress else True, leave=False)
    with open_executor(executor) as pool:
        if pool is None:
            return {name: function(*arguments) for name, arguments in bar(jobs.items())}
        futures = {name: pool.submit(function, *arguments) for name, arguments in jobs.items()}
        try:
            for future in bar(as_completed(futures.values())):
                future.result()
        finally:
            for future in futures.values():
                future.cancel()
        return {name: future.result() for name, future in futures.items()}
