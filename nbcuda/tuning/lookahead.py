"""Compiling a search's next variants side by side, since compiling is most of a search's time.

The compilers run beside trials that are estimated, but never beside one that is timed.
"""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Sequence
from concurrent import futures

from nbcuda.compiler import for_the_engine
from nbcuda.engine.machine_code import MachineCode
from nbcuda.engine.runtime import machine
from nbcuda.toolchain import progress
from nbcuda.tools.profiler.profiler import instrumented
from nbcuda.tuning.problems.trials import Setting
from nbcuda.tuning.search import Task
from nbcuda.tuning.verdicts.runner import KEPT_VARIANTS, Runner

_AT_A_TIME = (KEPT_VARIANTS - 2) // 2  # The runner must keep two chunks, and the reference.
_MOST_THREADS, _ROOM_FOR_A_THREAD = 6, 1 << 30


def compiled_ahead(runner: Runner, tasks: Iterable[Task]) -> Generator[Task, None, None]:
    """Yields the tasks in order, each after its variant has been compiled."""
    cores, room = machine.cores(), machine.free_memory() // _ROOM_FOR_A_THREAD
    variants = [list(group) for _, group in itertools.groupby(tasks, lambda task: task.defines)]
    if runner.device.id != "cpu" or min(cores, room, len(variants)) < 2:
        yield from itertools.chain(*variants)
        return
    # One more thread than cores fills the gaps in which the others wait for a lock.
    pool = futures.ThreadPoolExecutor(min(cores + 1, room, _MOST_THREADS))
    is_timed, started = not runner.problem.gpu, list[futures.Future[None]]()
    try:
        for first in range(0, len(variants), _AT_A_TIME):
            end = first + _AT_A_TIME
            wanted = variants[len(started) : end if is_timed else end + _AT_A_TIME]
            started += (pool.submit(_compile, runner, variant) for variant in wanted)
            with progress.announced("Compiling the next variants"):
                futures.wait(started[first:end])
            yield from itertools.chain(*variants[first:end])
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _compile(runner: Runner, tasks: Sequence[Task]) -> None:
    """Puts what a variant's trials need in the caches. A failure is left for a trial to report."""
    settings = [task if isinstance(task, Setting) else task.setting for task in tasks]
    with contextlib.suppress(Exception):
        kernel = runner.compiled(settings[0].defines)[1]
        image = for_the_engine(kernel.loaded.image)
        symbol = image.kernels[kernel.symbol].name
        codes = [MachineCode(image.ptx, image.code, image.gpu)]
        if gpu := runner.problem.gpu:
            kernel.resources(gpu)
            codes.append(instrumented(image, symbol, image.gpu).code)
        if runner.problem.sample and (sliced := runner.sliced(kernel)):
            codes.append(sliced.code)
        for code in codes:
            for form in {code.form_for(symbol, s.grid, s.block) for s in settings}:
                code.object_file(symbol, form)
