"""The search space: the settings to try."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from nbcuda.diagnostics import LaunchError
from nbcuda.hardware import MAX_THREADS_PER_BLOCK, WARP_SIZE, Block, Grid, whole_number
from nbcuda.kernels import Kernel
from nbcuda.kernels.defines import Value, plain
from nbcuda.kernels.names import by_python_name, python_name
from nbcuda.tuning.problems.trials import Setting

MOST_SETTINGS = 100_000
_POWERS = [2**n for n in range(11)]


def call(option: Any, values: Mapping[str, Any]) -> Any:
    """Calls a function with the values that it names. Any other option is returned as it is."""
    if not callable(option):
        return option
    params = _parameters(option)
    if any(param.kind is param.VAR_KEYWORD for param in params):
        return option(**values)
    spelt = by_python_name(values)
    unknown = [p.name for p in params if p.name not in spelt and p.default is p.empty]
    if unknown and len(params) == 1 and "block" in values and not unknown[0].isupper():
        # One unknown name means the block, as in `lambda b: 4 * b.size`.
        return option(values["block"])
    if unknown:
        known = ", ".join(map(python_name, values)) or "nothing"
        raise LaunchError(f"a function asks for `{unknown[0]}`, but it can ask for {known}")
    return option(**{p.name: values[spelt[p.name]] for p in params if p.name in spelt})


@functools.lru_cache(32)
def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


@dataclass(frozen=True)
class Rules:
    """The size, shared memory and derived defines. Each may depend on the block and defines."""

    size: Any
    shared: Any = 0
    derived: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    cluster: Grid | None = None  # A grid that covers the problem is rounded up to whole clusters.

    def size_for(self, defines: Mapping[str, Value], scalars: Mapping[str, Any]) -> Grid:
        """Finds the problem's size before any block is chosen."""
        return replace(self, shared=0).setting(Block(WARP_SIZE), defines, scalars=scalars).size

    def setting(
        self,
        block: Block,
        defines: Mapping[str, Value],
        grid: Sequence[int | None] = (None, None, None),
        scalars: Mapping[str, Any] | None = None,
    ) -> Setting:
        """Makes a setting whose grid covers the problem along each axis that is None."""
        defines, values = dict(defines), {**(scalars or {}), **defines, "block": block}
        for name, rule in self.derived.items():
            values[name] = defines[name] = plain(call(rule, values))
        size = Grid.of(call(self.size, values))
        sides = zip(grid, Grid.covering(size, block).in_whole_clusters(self.cluster), strict=True)
        values["grid"] = Grid.of([needed if side is None else side for side, needed in sides])
        shared = whole_number(call(self.shared, values), "the size of dynamic shared memory")
        return Setting(block, values["grid"], size, shared, defines, scalars or {})


@dataclass(frozen=True)
class SearchSpace:
    rules: Rules
    choices: Mapping[str, Sequence[Value]]
    blocks: Any  # The blocks are a list, or a function of the defines.
    grids: Sequence[Sequence[int | None]] = ((None, None, None),)
    where: Any = True
    scalars: Mapping[str, Any] = field(default_factory=dict)

    def settings(self) -> list[Setting]:
        """Lists the settings in the order given, with equal defines together."""
        count = math.prod(map(len, self.choices.values())) * len(self.grids)
        if (count := count * (1 if callable(self.blocks) else len(self.blocks))) > MOST_SETTINGS:
            raise LaunchError(f"there are {count:,} settings, but the limit is {MOST_SETTINGS:,}")
        rows = itertools.product(*self.choices.values())
        every = (
            s for row in rows for s in self.settings_for(dict(zip(self.choices, row, strict=True)))
        )
        return list({s.key: s for s in every if self.allows(s)}.values())

    def settings_for(self, defines: Mapping[str, Value]) -> Iterator[Setting]:
        blocks = call(self.blocks, defines)
        for block in [blocks] if isinstance(blocks, tuple | Block | Real) else blocks:
            for grid in self.grids:
                yield self.rules.setting(Block.of(block), defines, grid, self.scalars)

    def allows(self, setting: Setting) -> bool:
        return bool(call(self.where, setting.values))


def split_defines(defines: Any) -> tuple[dict[str, list[Value]], dict[str, Callable[..., Any]]]:
    """Splits the defines into those with values to choose from, and those that are derived."""
    if not isinstance(defines, Mapping | None):
        raise LaunchError(f'defines must be a dict, such as {{"TILE": [8, 16]}}, not {defines!r}')
    derived = {name: rule for name, rule in (defines or {}).items() if callable(rule)}
    choices = {
        name: list(map(plain, several(values, f"the define {name}")))
        for name, values in (defines or {}).items()
        if name not in derived
    }
    return choices, derived


def several(option: Any, what: str) -> list[Any]:
    is_one = isinstance(option, str | Block | Grid) or not isinstance(option, Iterable)
    items = [option] if is_one else list(itertools.islice(option, MOST_SETTINGS + 1))
    if not items:
        raise LaunchError(f"{what} has no values to try")
    return items


def shapes(option: Any, what: str, axes: int) -> list[Any]:
    is_shape = isinstance(option, tuple) and 1 < len(option) <= 3 and isinstance(option[0], Real)
    if axes > 1 and is_shape:
        raise LaunchError(
            f"{what}={option} could be one shape or several; write [{option}] or {list(option)}"
        )
    return several(option, what)


def axes_of(kernel: Kernel, size: Grid) -> int:
    """Counts the axes of a block that matter to the kernel."""
    sides = enumerate(zip("xyz", size, strict=True), 1)
    return max(
        (n for n, (axis, side) in sides if side > 1 and kernel.reads(f"%tid.{axis}")), default=1
    )


def usual_blocks(axes: int) -> list[Block]:
    """Lists whole warps in one dimension, and powers of two in more."""
    if axes == 1:
        return list(map(Block, range(WARP_SIZE, MAX_THREADS_PER_BLOCK + 1, WARP_SIZE)))
    sides = (_POWERS[2:9], _POWERS[:6]) if axes == 2 else (_POWERS[3:7], _POWERS[:4], _POWERS[:4])
    blocks = map(Block.of, itertools.product(*sides))
    return [block for block in blocks if WARP_SIZE <= block.size <= MAX_THREADS_PER_BLOCK]
