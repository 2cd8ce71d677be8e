"""Spreading trials over an executor. The problem goes to each worker once; a task only names it."""

import contextlib
import os
import threading
import uuid
from collections.abc import Generator, Iterator, Sequence
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from nbcuda.diagnostics import LaunchError
from nbcuda.toolchain import cache, scratch
from nbcuda.tuning.evaluator import Evaluator
from nbcuda.tuning.lookahead import compiled_ahead
from nbcuda.tuning.problems.trials import Trial
from nbcuda.tuning.search import Exhaustive, Search, Task

# The key has the process id as well as a name, since a fork inherits this dict but not a GPU.
_evaluators: dict[tuple[int, str], Evaluator] = {}
_loading = threading.Lock()


def count(executor: Any) -> int:
    """Returns how many trials an executor runs at once."""
    if executor is None:
        return 1
    if _is_dask(executor):
        return max(1, sum(executor.nthreads().values()))
    if not callable(getattr(executor, "submit", None)):
        raise LaunchError(f"executor must be an Executor or a Dask client, not {executor!r}")
    return getattr(executor, "_max_workers", None) or os.cpu_count() or 1


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "register_plugin")


def trials(
    evaluator: Evaluator, search: Search, executor: Any, at_once: int
) -> Generator[Trial, None, None]:
    """Runs a search, and yields its trials as they finish."""
    if executor is None:
        tasks = _tasks_of(search)
        if isinstance(search, Exhaustive):  # A guided search needs each result before it goes on.
            tasks = compiled_ahead(evaluator.runner, tasks)
        with contextlib.closing(tasks):
            yield from map(evaluator.attempt, tasks)
        return
    running: set[futures.Future[list[Trial]]] = set()
    with _shared(evaluator, executor) as (pool, name):
        try:
            while True:
                while len(running) < at_once and (batch := search.ask()):
                    running.add(pool.submit(_work, name, batch))
                if not running:
                    return
                done, running = futures.wait(running, return_when=futures.FIRST_COMPLETED)
                for future in sorted(done, key=lambda future: future.exception() is not None):
                    yield from future.result()
        finally:
            for future in running:
                future.cancel()


def _tasks_of(search: Search) -> Generator[Task, None, None]:
    while batch := search.ask():
        yield from batch


@contextlib.contextmanager
def _shared(evaluator: Evaluator, executor: Any) -> Iterator[tuple[futures.Executor, str]]:
    with contextlib.ExitStack() as stack:
        if isinstance(executor, futures.ThreadPoolExecutor):
            name = uuid.uuid4().hex
        elif _is_dask(executor):
            from nbcuda.tuning.dask import sharing

            name = f"nbcuda-{uuid.uuid4().hex}"
            receive = partial(_receive, problem=_pickled(evaluator))
            executor = stack.enter_context(sharing(executor, name, receive, _forget))
        else:
            file = stack.enter_context(scratch.folder_in(cache.folder())) / "problem"
            file.write_bytes(_pickled(evaluator))
            name = str(file)
        _evaluators[os.getpid(), name] = evaluator
        stack.callback(_forget, name)
        yield executor, name


def _pickled(evaluator: Evaluator) -> bytes:
    return bytes(cloudpickle.dumps((evaluator.problem, evaluator.reference)))


def _receive(name: str, problem: bytes) -> None:
    if (os.getpid(), name) not in _evaluators:
        _evaluators[os.getpid(), name] = Evaluator(*cloudpickle.loads(problem))


def _forget(name: str) -> None:
    _evaluators.pop((os.getpid(), name), None)


def _work(name: str, batch: Sequence[Task]) -> list[Trial]:
    with _loading:
        if (os.getpid(), name) not in _evaluators:
            if not Path(name).exists():
                raise LaunchError(
                    f"a worker cannot read {name}; set NBCUDA_CACHE to a folder that all share, "
                    "or use a Dask client"
                )
            for _, old in list(_evaluators):  # A pool's worker is not told when a search ends.
                if Path(old).is_absolute() and not Path(old).exists():
                    _forget(old)
            _receive(name, Path(name).read_bytes())
        evaluator = _evaluators[os.getpid(), name]
    return list(map(evaluator.attempt, batch))
