"""Makes a profile's findings, in order of the time that each would save.

A rule says how many of a block's cycles its change would take from each part of the GPU. The time
model then runs again on what is left. So a bank conflict in a kernel that waits for DRAM gains
nothing, and is no finding.

    tips.py           a tip, and the estimate of its gain
    accesses.py       wasteful requests, and atomics that queue
    reuse.py          data that is loaded again and again, or in narrow pieces
    instructions.py   divergence, division and double precision
    launch.py         the sizes of the grid and the block, and spills
"""

from dataclasses import dataclass, replace

from nbcuda.diagnostics import Diagnostic
from nbcuda.tools.profiler.advice import accesses, instructions, launch, reuse
from nbcuda.tools.profiler.advice.tips import Baseline, Tip
from nbcuda.tools.profiler.observation import Observation

LEAST_GAIN = 0.05
_MOST = 3


@dataclass(frozen=True)
class Advice:
    findings: tuple[Diagnostic, ...]
    minor: tuple[Diagnostic, ...]  # These requests are wasteful, but there is little to gain.


def advise(baseline: Baseline) -> Advice:
    wasteful, observation = list(accesses.tips(baseline)), baseline.observation
    others = (tip for rules in (reuse, instructions, launch) for tip in rules.tips(baseline))
    gains = sorted(((baseline.gain(x), x) for x in (*wasteful, *others)), key=lambda x: -x[0])
    findings = [_note(_with_gain(x, gain), observation) for gain, x in gains if gain >= LEAST_GAIN]
    minor = [_note(x, observation) for gain, x in gains if gain < LEAST_GAIN and x in wasteful]
    return Advice(tuple(findings[:_MOST]), tuple(minor[:_MOST]))


def _with_gain(tip: Tip, gain: float) -> Tip:
    percent = min(95, 5 * round(20 * gain))
    return replace(tip, help=f"{tip.help}. That would save about {percent}% of the estimated time")


def _note(tip: Tip, observation: Observation) -> Diagnostic:
    if not tip.line:
        return Diagnostic("note", tip.code, f"{observation.kernel} {tip.message}", tip.help)
    place = f"line {tip.line} of {observation.header}" if observation.header else f"line {tip.line}"
    return observation.source.diagnostic(
        "note", tip.code, f"{place} {tip.message}", tip.line, file=observation.file, help=tip.help
    )
