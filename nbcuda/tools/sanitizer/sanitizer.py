"""The sanitizer as a tool, which `launch.sanitize` and `launch.trace` run."""

import ctypes
import functools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, replace

from nbcuda.compiler import for_the_engine, rebuild_for_the_engine
from nbcuda.devices import PtxImage
from nbcuda.diagnostics import Diagnostic, LaunchError, OutOfMemoryError
from nbcuda.engine import Outcome
from nbcuda.engine.machine_code import MachineCode
from nbcuda.engine.ptx import Function
from nbcuda.engine.runtime import abi, bindings
from nbcuda.frontend.warnings.constant_bugs import constant_bugs
from nbcuda.hardware import WARP_SIZE, Gpu, LaunchConfig
from nbcuda.toolchain.debug import unoptimised
from nbcuda.tools.reports import Access, Finding, Report, Trace
from nbcuda.tools.run import ChosenBlocks, Subject
from nbcuda.tools.sanitizer import library
from nbcuda.tools.sanitizer.accumulators import has_products, with_accumulator_probes
from nbcuda.tools.sanitizer.probes import SanitizerProbes
from nbcuda.tools.sanitizer.records import RecordReader
from nbcuda.tools.sanitizer.replays import Run, Variation, replays
from nbcuda.tools.sanitizer.rewriting import rewrite_for_probes
from nbcuda.tools.sanitizer.screening import can_be_screened, screen
from nbcuda.tools.sanitizer.unwritten import touched_in_full_run, unwritten
from nbcuda.tools.symbolizer.symbolizer import Symbolizer
from nbcuda.tools.tool import Tool

_USUAL_SHADOW = 3  # Data that is written, and not in whole rows, needs this many times its size.
# A launch is screened if it has this many threads, or once its warps have made this many accesses.
SCREENED_THREADS, SCREENED_TIME = 1 << 16, 100_000
_one_at_a_time = threading.Lock()


def probed(image: PtxImage, gpu: Gpu = abi.GPU) -> MachineCode:
    module = rewrite_for_probes(image.code, image.ptx, image.own_files, image.is_debug)
    if not image.is_debug:
        module = module.rewritten(with_accumulator_probes)
    return MachineCode(image.ptx, module, gpu, SanitizerProbes())


def check_size(config: LaunchConfig) -> None:
    if config.grid.size * config.block.warps * WARP_SIZE >= 2**32:
        raise LaunchError("the sanitizer follows fewer than 2³² threads; use a smaller grid")


@dataclass
class Sanitizer(Tool):
    """The tool that checks a launch.

    The result is a trace with its report. The trace has accesses only if `most_traced` allows some.
    """

    most_traced: int = 0
    chosen: ChosenBlocks | None = None  # By default, every block runs.
    variation: Variation | None = None  # Only a replay has one.
    skips_reads: bool = True  # See `may_skip_reads` in native/state.h.
    most_time: int = 0  # Unless this is 0, the run is cut short after so many accesses by warps.

    def begin(self, launch: abi.Launch) -> None:
        if self.chosen:
            self.chosen.begin(launch)
        launch.threads = 1
        library.load().nbcuda_sanitizer_begin(ctypes.byref(launch), self.most_traced)
        if self.variation:
            library.load().nbcuda_sanitizer_vary(ctypes.byref(launch), *astuple(self.variation))
        elif self.skips_reads:
            library.load().nbcuda_sanitizer_skip_reads()
        if self.most_time:
            library.load().nbcuda_sanitizer_limit(self.most_time)

    def end(self, outcome: Outcome) -> None:
        library.load().nbcuda_sanitizer_end(not (outcome.fault or outcome.interrupted), True)

    def run(self, subject: Subject) -> Trace:
        config = subject.config
        check_size(config)
        image, code = _build_to_check(subject)
        first, symbolizer, notes = self._first_run(subject, image, code)
        found = [*first.findings] if first else []
        reported = {(other.code, other.line) for other in found}
        symbol = image.kernels[subject.demangled_symbol].name
        lines = set(map(symbolizer.origin, code.sites(symbol).values()))
        tree = symbolizer.tree_at([line for _, line in filter(None, lines)])
        bugs = constant_bugs(image.job.source, tree, lines, subject.warnings)
        found += [bug for bug in bugs if (bug.code, bug.line) not in reported]
        if first and Report(tuple(found)).ok:
            found = [*self._replay(first, subject, image, code), *found]
        if Report(tuple(found)).ok:
            found = [*_optimised_faults(subject, self.chosen), *found]
        found += notes * Report(tuple(found)).ok
        report = Report(tuple(Finding(**vars(diagnostic)) for diagnostic in found))
        accesses = tuple(_traced(first)) if first else ()
        return Trace(config.spell(subject.name), config.block.size, accesses, report)

    def _first_run(
        self, subject: Subject, image: PtxImage, code: MachineCode
    ) -> tuple[Run | None, Symbolizer, list[Diagnostic]]:
        """Returns a full run, unless screening clears the launch, and the notes on output."""
        if not (self.most_traced or self.chosen) and can_be_screened(subject):
            # A short launch ends sooner than the screening's code can be compiled.
            if subject.config.grid.size * subject.config.block.size < SCREENED_THREADS:
                short, notes = replace(self, most_time=SCREENED_TIME)._run_once(
                    subject, image, code
                )
                if short.log.limit is library.Limit.NONE:
                    return short, short.reader.symbolizer, notes
            with _one_at_a_time:
                if screened := screen(subject, image, code):
                    return None, *screened
        first, notes = self._run_once(subject, image, code)
        if first.log.limit is library.Limit.RETRY:
            first, notes = replace(self, skips_reads=False)._run_once(subject, image, code)
        first.log.check()
        return first, first.reader.symbolizer, notes

    def _run_once(
        self, subject: Subject, image: PtxImage, code: MachineCode
    ) -> tuple[Run, list[Diagnostic]]:
        """Returns a run, and the notes on the output that it left unwritten."""
        with _one_at_a_time, subject.stage(image, code) as staged:
            symbolizer, arrays = staged.symbolizer, staged.symbolizer.arguments
            if _USUAL_SHADOW * sum(array.extent.size for array in arrays) > bindings.room():
                raise OutOfMemoryError(library.NO_ROOM)
            try:
                outcome = staged.run(self)
                log = library.parse(library.load().nbcuda_sanitizer_report())
                notes = [
                    n for x in arrays for n in unwritten(x, *touched_in_full_run(x), symbolizer)
                ]
            finally:
                library.load().nbcuda_sanitizer_release()
        variables = staged.module.variables
        reader = RecordReader(symbolizer, code, staged.symbol, subject.config.shared, variables)
        fault = symbolizer.explain(outcome.fault) if outcome.fault else None
        return Run(log, reader, fault, outcome.output), notes

    def _replay(
        self, first: Run, subject: Subject, image: PtxImage, code: MachineCode
    ) -> list[Diagnostic]:
        plan = replays(first, has_every_block=self.chosen is None)
        try:
            variation = next(plan)
            while True:
                replay = replace(self, most_traced=0, variation=variation)
                variation = plan.send(replay._run_once(subject, image, code)[0])
        except StopIteration as end:
            return list(end.value)


def _traced(run: Run) -> Iterator[Access]:
    reader = run.reader
    for record in run.records(library.RecordKind.TRACED):
        for sample in record.samples:
            first, width = reader.access(record, sample), reader.width(record, sample)
            yield from (replace(first, index=first.index + part) for part in range(width))


def _optimised_faults(subject: Subject, chosen: ChosenBlocks | None) -> list[Diagnostic]:
    """Runs the optimised build too, because it can fault where the `-G` build does not.

    For example, `-G` splits the store of an `int4` into four, which need no alignment.
    """
    image = for_the_engine(subject.image)
    with subject.stage(image, MachineCode(image.ptx, image.code, image.gpu)) as staged:
        fault = staged.run(chosen).fault
        return [staged.symbolizer.explain(fault)] if fault else []


def needs_optimised_build(functions: Iterable[Function]) -> bool:
    """Tells whether code has a `wgmma`, whose accumulator a `-G` build stores before any wait."""
    return any(map(has_products, functions))


def _build_to_check(subject: Subject) -> tuple[PtxImage, MachineCode]:
    functions = subject.image.code.reachable(subject.image.kernels[subject.demangled_symbol])
    return _probed_build(subject.image, needs_optimised_build(functions))


@functools.lru_cache(4)
def _probed_build(image: PtxImage, is_optimised: bool) -> tuple[PtxImage, MachineCode]:
    built = image if is_optimised else rebuild_for_the_engine(image, unoptimised(image.job))
    return built, probed(built, built.gpu)
