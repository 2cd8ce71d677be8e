"""Lowers the warp-level primitives: `shfl`, `vote`, `match`, `redux`, `elect` and the like."""

from nbcuda.engine.lowering.accesses.parts import recut
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.permutes import permute_warp
from nbcuda.engine.lowering.state import WORD_BYTES, WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Instruction
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE


def exchange(warp: WarpState, i: Instruction, members: Value, offered: list[Value]) -> list[Value]:
    """Waits for the members that have not exited, and returns the words that each lane offers.

    A lane that takes no part offers 0. On a GPU, what such a lane gives is undefined.
    """
    if warp.is_converged:
        return [value.widen(WARP_SIZE) for value in offered]
    ir, absent = warp.ir, warp.field("alive", "i32") & ~warp.mask
    together = (warp.to_bits(~(members & absent).equals(0)) & warp.mask).equals(0)

    def wait() -> list[Value]:
        data = warp.buffer("exchange", (1 + len(offered)) * WORD_BYTES)
        warp.store_words([members, *offered], data)
        warp.call_core("meet", i.site, data, ir.constant(len(offered)))
        values = warp.load_words(len(offered), data, start=1)
        warp.resume()
        return [*values, warp.mask]

    here = [*(warp.active.select(value, 0) for value in offered), warp.mask]
    *values, warp.mask = ir.either(together, lambda: here, wait)
    return values


@lowers(r"bar\.warp\.sync")
def _sync_warp(warp: WarpState, i: Instruction) -> None:
    exchange(warp, i, warp.read(i.operands[0], "b32"), [warp.ir.constant(0)])


def source_lanes(warp: WarpState, i: Instruction) -> tuple[Value, Value]:
    """Returns the lane that each lane of a shuffle reads, and whether it was in range."""
    _, offset, bounds, _ = warp.inputs(i)
    lane, offset, segment = warp.lane_ids, offset & 31, bounds >> 8 & 31
    limit = lane & segment | bounds & 31 & ~segment
    source = {
        "up": lane - offset,
        "down": lane + offset,
        "bfly": lane ^ offset,
        "idx": lane & segment | offset & ~segment,
    }[i.parts[2]]
    valid = source.compare("sge" if "up" in i.parts else "sle", limit)
    return valid.select(source, lane), valid


@lowers(r"shfl\.sync\.(up|down|bfly|idx)\.b32", varies=True)
def _shuffle(warp: WarpState, i: Instruction) -> None:
    offered, _, _, members = warp.inputs(i)
    source, valid = source_lanes(warp, i)
    (values,) = exchange(warp, i, members, [offered])
    warp.outputs(i, (permute_warp(warp.unit.target, values, source), valid))


@lowers(r"vote\.(sync\.(all|any|uni|ballot)|(all|any|uni|ballot)\.sync)\.(pred|b32)")
def _vote(warp: WarpState, i: Instruction) -> None:
    predicate, members = warp.inputs(i, "pred", "b32")
    # A lane offers 2 for true and 1 for false, because a lane that takes no part offers 0.
    (ballots,) = exchange(warp, i, members, [predicate.resize(32) + 1])
    ayes, noes = (warp.to_bits(ballots.equals(ballot)) & members for ballot in (2, 1))
    results = {
        "ballot": ayes,
        "all": noes.equals(0),
        "any": ayes > 0,
        "uni": ayes.equals(0) | noes.equals(0),
    }
    warp.output(i, next(results[part] for part in i.parts if part in results))


def _collective(warp: WarpState, i: Instruction, name: str, bits: int) -> tuple[Value, Value]:
    """Returns the result from the core's collectives.cpp, and the members that took part."""
    value, members = warp.inputs(i, i.type, "b32")
    came, *words = exchange(warp, i, members, [warp.ir.constant(1), *recut([value], 32)])
    members &= warp.to_bits(came > 0)
    warp.pass_operands(members, recut(words, value.bits)[0].resize(bits))
    warp.ir.call(f"nbcuda_{name}", [warp.mask, warp.scratch])
    return warp.ir.load(warp.scratch, abi.RESULT_OFFSET, "i32", WARP_SIZE), members


@lowers(r"match\.(any|all)\.sync\.b(32|64)", varies=True)
def _match(warp: WarpState, i: Instruction) -> None:
    equal, members = _collective(warp, i, "match", 64)
    agree = equal.equals(members)
    warp.outputs(i, [equal] if "any" in i.parts else [agree.select(equal, 0), agree])


@lowers(r"redux\.sync\.((add|min|max)\.[su]32|(and|or|xor)\.b32)", varies=True)
def _reduce(warp: WarpState, i: Instruction) -> None:
    name = i.parts[2]
    prefix = "bit_" if i.type == "b32" else "" if name == "add" else i.type[0]
    warp.output(i, _collective(warp, i, f"redux_{prefix}{name}", 32)[0])


@lowers(r"elect\.sync", varies=True)
def _elect(warp: WarpState, i: Instruction) -> None:
    """PTX does not say which lane is elected. Here it is the lowest."""
    (members,) = warp.inputs(i, "b32")
    (came,) = exchange(warp, i, members, [warp.ir.constant(1)])
    leader = (members & warp.to_bits(came > 0)).intrinsic("cttz", flag=True).widen(WARP_SIZE)
    warp.outputs(i, (leader, leader.equals(warp.lane_ids)))


@lowers(r"activemask\.b32")
def _active_mask(warp: WarpState, i: Instruction) -> None:
    warp.output(i, warp.mask)
