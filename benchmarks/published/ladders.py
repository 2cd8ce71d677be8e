"""Launches whose times on real GPUs are published. README.md credits the figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import nbcuda

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Row:
    set: str
    name: str
    launch: nbcuda.Launch
    args: tuple[Any, ...]
    gpu: str
    seconds: float
    clock_mhz: float | None = None


def module(name: str, *flags: str) -> nbcuda.Module:
    return nbcuda.compile((FOLDER / f"{name}.cu").read_text(), flags=flags, device="cpu")


def sgemm(n: int = 4096) -> Iterator[Row]:
    kernels = module("sgemm")
    a, b, c = np.ones((3, n, n), np.float32)
    steps = [("naive", 32, (32, 32)), ("coalesced", 32, 1024), ("tiled", 32, 1024)]
    steps += [("columns", 64, 512), *((f"squares<{step}>", 128, 256) for step in range(5, 9))]
    times = 444.786, 69.186, 46.116, 16.218, 8.605, 7.536, 8.477, 8.35
    for (name, tile, block), ms in zip(steps, times, strict=True):
        launch = kernels[name][(n // tile,) * 2, block]
        yield Row("SGEMM", name, launch, (n, 0.5, a, b, 3.0, c), "RTX A6000", ms / 1e3)


def reduction(n: int = 2**25) -> Iterator[Row]:
    kernels, x = module("reduction"), np.ones(n, np.float32)
    for step, us in enumerate((706, 452, 340, 182, 157, 156, 159, 158)):
        name, blocks = f"reduce<{step}>", n // 256 // (1 if step < 3 else 2 if step < 6 else 128)
        args = x, np.zeros(blocks, np.float32)
        yield Row("reduction", name, kernels[name][blocks, 256], args, "V100", us / 1e6)


def nsight() -> Iterator[Row]:
    kernels, side, n = module("nsight"), 8192, 2**20
    squares = *np.zeros((2, side, side), np.float32), side
    for padding, us, mhz in ((0, 1420.832, 1049), (1, 997.632, 1041)):
        launch = kernels[name := f"transpose<{padding}>"][(256, 256), (32, 8)]
        yield Row("Nsight", name, launch, squares, "RTX A4500", us / 1e6, mhz)
    for name, count, us, mhz in (("doubles", 3 * n, 89.728, 1009), ("triples", n, 89.856, 1034)):
        launch = kernels[name := f"add_to_{name}"].over(count, 256)
        args = *np.zeros((2, n, 3)), 1.0, count
        yield Row("Nsight", name, launch, args, "RTX A4500", us / 1e6, mhz)


def transposes(side: int = 1024) -> Iterator[Row]:
    kernels, args = module("transpose"), (*np.zeros((2, side, side), np.float32), side)
    for gpu, rows, unit, rates in (
        ("A100", 16, 2**30, (1188.38, 215.28, 530.19, 1168.36)),
        ("RTX 4090", 8, 1e9, (2293.67, 271.71, 1383.78, 2267.09)),
    ):
        for way, rate in enumerate(rates):
            launch = kernels[name := f"move<{way}, {rows}>"][(side // 32,) * 2, (32, rows)]
            yield Row(f"transposes on {gpu}", name, launch, args, gpu, 8 * side**2 / rate / unit)


def ladders() -> list[Row]:
    return [*sgemm(), *reduction(), *nsight()]
