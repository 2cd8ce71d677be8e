"""A Dask cluster as an executor."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any

from distributed import WorkerPlugin

from nbcuda.tuning import workers


class _Problem(WorkerPlugin):  # type: ignore[misc]
    """Unlike scattered data, a plugin outlives the workers that hold it, and reaches new ones."""

    def __init__(self, name: str, problem: bytes) -> None:
        self.name, self._problem = name, problem

    def setup(self, worker: Any) -> None:
        workers.receive(self.name, self._problem)

    def teardown(self, worker: Any) -> None:
        workers.forget(self.name)


@contextlib.contextmanager
def sharing(client: Any, name: str, problem: bytes) -> Iterator[Executor]:
    client.register_plugin(_Problem(name, problem))
    try:
        yield client.get_executor(pure=False)
    finally:
        with contextlib.suppress(OSError):  # a worker may have gone
            client.unregister_worker_plugin(name)
