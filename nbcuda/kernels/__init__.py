"""Modules, kernels and launches: what users hold."""

from nbcuda.kernels.arrays import DeviceArray, to_device
from nbcuda.kernels.kernel import Kernel
from nbcuda.kernels.launch import Launch
from nbcuda.kernels.module import KernelFamily, Module, compile, parse
from nbcuda.kernels.timing import Timing

__all__ = [
    "DeviceArray",
    "Kernel",
    "KernelFamily",
    "Launch",
    "Module",
    "Timing",
    "compile",
    "parse",
    "to_device",
]
