"""Where kernels run: the CPU engine, or a GPU through PyCUDA."""

from nbcuda.devices.choice import get_device
from nbcuda.devices.image import Image
from nbcuda.devices.protocol import Buffer, Bytes, Device, Program

__all__ = ["Buffer", "Bytes", "Device", "Image", "Program", "get_device"]
