"""A compiled source on a real GPU."""

import functools
import weakref

from nbcuda.devices.accidents import Accident, Suspect
from nbcuda.devices.life import Life
from nbcuda.devices.protocol import Image
from nbcuda.diagnostics import LaunchError
from nbcuda.engine import Extent, Outcome
from nbcuda.engine.ptx import Name
from nbcuda.hardware import Block, Grid

_UNTIMED = Outcome(0)


class GpuProgram:
    def __init__(self, life: Life, image: Image) -> None:
        with life.blaming() as context:
            self._life, self._key = life, context.load(image.job, image.build)
        weakref.finalize(self, life.release, self._key).atexit = False
        self._prints = functools.cache(functools.partial(_prints, image))

    @property
    def is_lost(self) -> bool:
        return self._life.damage is not None

    def variable(self, symbol: str) -> Extent:
        with self._life.blaming() as context:
            return Extent(symbol, *context.variable(self._key, symbol))

    def launch(self, symbol: str, grid: Grid, block: Block, shared: int, params: bytes) -> Outcome:
        call = self._key, symbol, grid.sides, block.sides, shared, params
        try:
            outcome = Outcome(*self._life.context.observe(call, self._prints(symbol)))
        except Accident as accident:
            raise self._life.record(accident) from None
        if self._life.running:
            self._life.synchronize()
        return outcome

    def run(self, symbol: str, grid: Grid, block: Block, shared: int, params: bytes) -> Outcome:
        life = self._life
        if life.running or self._prints(symbol):
            return self.launch(symbol, grid, block, shared, params)
        try:
            life.context.run((self._key, symbol, grid.sides, block.sides, shared, params))
        except Accident as accident:
            raise life.record(accident) from None
        return _UNTIMED

    def enqueue(
        self,
        symbol: str,
        grid: Grid,
        block: Block,
        shared: int,
        params: bytes,
        stream: int,
        suspect: Suspect,
    ) -> Outcome:
        life = self._life
        if self._prints(symbol):  # its text belongs under the cell that launched it
            life.synchronize()
            return self.launch(symbol, grid, block, shared, params)
        call = self._key, symbol, grid.sides, block.sides, shared, params
        try:
            with life.ordering:
                count = life.context.enqueue(call, stream)
                life.running.append(suspect)
                life.keep_running(count)
        except Accident as accident:
            raise life.record(accident) from None
        return _UNTIMED


def _prints(image: Image, symbol: str) -> bool:
    """This is asked before each launch, so it also refuses what cannot be launched."""
    if image.synchronises_grid(symbol):
        raise LaunchError(
            "a kernel that synchronises its grid needs a cooperative launch, which PyCUDA cannot "
            "make; launch it from a main(), or compile it with device='cpu'"
        )
    functions = image.code.reachable(image.code.functions[symbol])
    return any(Name("vprintf") in i.operands for f in functions for i in f.instructions)
