"""The explorer without its widgets: the settings that have been tried, and what each gave."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nbcuda.hardware import Block, Gpu
from nbcuda.kernels import Kernel
from nbcuda.kernels.defines import Value
from nbcuda.notebook.explorer.points import Point, point_of
from nbcuda.tuning import Setting, reference
from nbcuda.tuning.bench import Bench, Run
from nbcuda.tuning.problem import Problem
from nbcuda.tuning.space import Rules, Space, axes_of, call, usual_blocks

Choice = Mapping[str, Any]  # each slider's value, by its label
BLOCK, GRID = ([f"{shape} {axis}" for axis in "xyz"] for shape in ("block", "grid"))
SHARED, AUTO = "shared bytes", "auto"
_MOST_KEPT = 200


@dataclass
class _Entry:
    choice: Choice
    runs: list[Run]  # one for each kernel
    points: dict[Gpu, list[Point]] = field(default_factory=dict)


class Study:
    def __init__(
        self,
        problems: Sequence[Problem],
        rules: Rules,
        block: Any,
        choices: Mapping[str, Sequence[Value]],
        scalars: Mapping[int, str],
    ) -> None:
        """`block` is where to start, or a function of the defines, or None."""
        self.benches = list(map(Bench, problems))
        self.rules, self.block, self.choices, self._scalars = rules, block, choices, scalars
        self._entries: dict[str, _Entry] = {}

    def first_defines(self) -> dict[str, Value]:
        """As compiled, where that is among the choices."""
        own = self._as_compiled(self.benches[0])
        return {n: own[n] if own[n] in values else values[0] for n, values in self.choices.items()}

    def begin(self, kernel: Kernel, scalars: Mapping[str, Any]) -> tuple[Setting, int]:
        """Finds each kernel's reference. Gives the setting to start at, and the axes that count."""
        defines = self.first_defines()
        size = self.rules.size_for(defines, scalars)
        axes = axes_of(kernel, size)
        given = None if self.block is None else Block.of(call(self.block, defines))
        usual = reference.likeliest_first(usual_blocks(axes))
        blocks = self.block if callable(self.block) else [given] if given else usual
        space = Space(self.rules, self.choices, blocks, scalars=scalars)
        found = [self._find_reference(bench, space, usual) for bench in self.benches]
        block = given or (found[0].block if found[0] else usual[0])
        return self.rules.setting(block, defines, scalars=scalars), axes

    def _find_reference(self, bench: Bench, space: Space, usual: list[Block]) -> Setting | None:
        groups = (
            [self._own(bench, setting) for setting in settings]
            for each in (space, replace(space, blocks=usual))
            for settings in (reference.as_compiled(bench, each), each.given(self.first_defines()))
        )
        if found := reference.choose(bench, groups):
            defines = {n: v for n, v in self._as_compiled(bench).items() if v is not None}

            def with_scalars(scalars: Mapping[str, Any]) -> Setting:
                named = dict(zip(self._scalars.values(), scalars.values(), strict=True))
                free = {
                    n: v for n, v in (defines | dict(found.defines)).items() if n in self.choices
                }
                setting = self.rules.setting(
                    found.block, self.first_defines() | free, scalars=named
                )
                return replace(setting, defines=found.defines, scalars=scalars)

            bench.problem = replace(
                bench.problem, reference=with_scalars if self._scalars else lambda _: found
            )
        return found

    def _as_compiled(self, bench: Bench) -> dict[str, Value]:
        return {name: bench.problem.recipe.as_compiled(name) for name in self.choices}

    def _own(self, bench: Bench, setting: Setting) -> Setting:
        """Kernels that are compared may name their parameters differently, or lack a define."""
        names, recipe = list(bench.problem.arguments.values()), bench.problem.recipe
        scalars = {names[n]: setting.scalars[name] for n, name in self._scalars.items()}
        defines = {n: v for n, v in setting.defines.items() if recipe.uses(n)}
        return replace(setting, scalars=scalars, defines=defines)

    def setting(self, choice: Choice) -> Setting:
        defines = {name: choice[name] for name in self.choices}
        block = call(self.block, defines) if callable(self.block) else [choice[n] for n in BLOCK]
        rules = replace(self.rules, shared=choice[SHARED]) if SHARED in choice else self.rules
        grid = [None if choice[name] == AUTO else choice[name] for name in GRID]
        scalars = {name: choice[name] for name in self._scalars.values()}
        return rules.setting(Block.of(block), defines, grid, scalars)

    def spell(self, choice: Choice, kernel: int, names: Sequence[str]) -> str:
        bench = self.benches[kernel]
        setting = self._own(bench, self.setting(choice))
        return (
            f"{setting.spell(bench.name)}({bench.problem.arguments.spell(setting.scalars, names)})"
        )

    def has(self, choice: Choice) -> bool:
        return repr(choice) in self._entries

    def take(self, choice: Choice, gpu: Gpu) -> list[Point]:
        """A point for each kernel. A setting runs only once."""
        if not (entry := self._entries.get(key := repr(choice))):
            setting = self.setting(choice)
            runs = [b.run(self._own(b, setting), timed=True, observed=True) for b in self.benches]
            entry = _Entry(choice, runs)
        others = [item for item in self._entries.items() if item[0] != key]
        self._entries = dict([*others[-_MOST_KEPT:], (key, entry)])
        return self._points(entry, gpu)

    def along(
        self, sliders: Collection[str], choice: Choice, gpu: Gpu
    ) -> list[tuple[Choice, list[Point]]]:
        """What has been tried that differs from a choice only in those sliders."""
        fixed = [name for name in choice if name not in sliders]
        return [
            (entry.choice, self._points(entry, gpu))
            for entry in self._entries.values()
            if all(entry.choice[name] == choice[name] for name in fixed)
        ]

    def _points(self, entry: _Entry, gpu: Gpu) -> list[Point]:
        if gpu not in entry.points:
            pairs = zip(self.benches, entry.runs, strict=True)
            entry.points[gpu] = [point_of(bench, run, gpu) for bench, run in pairs]
        return entry.points[gpu]

    def fastest(self, choice: Choice, gpu: Gpu, kernel: int) -> tuple[Choice, Point] | None:
        """Of the launches that are right, with the same arguments."""
        launch = [name for name in choice if name not in self._scalars.values()]
        tried = ((other, points[kernel]) for other, points in self.along(launch, choice, gpu))
        right = [pair for pair in tried if pair[1].seconds is not None]
        return min(right, key=lambda pair: (pair[1].seconds, repr(pair[0])), default=None)
