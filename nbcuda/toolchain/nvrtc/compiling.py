"""A script that runs NVRTC: `compiling.py LIBRARY VERSION SOURCE OUTPUT OPTION...`.

It writes the PTX to OUTPUT and prints the messages. In a process of its own, NVRTC can be
interrupted, gives its memory back, and cannot clash with the NVRTC of PyTorch or CuPy.
"""

import ctypes
import os
import sys


def main(library: str, version: str, source: str, output: str, *options: str) -> int:
    nvrtc, major, minor = ctypes.CDLL(library), ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    if f"{major.value}.{minor.value}" != version:
        return 1
    program, name = ctypes.c_void_p(), os.fsencode(source)
    with open(source, "rb") as file:  # noqa: PTH123 - Importing pathlib would take 10 ms.
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), file.read(), name, 0, None, None)
    words = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
    if nvrtc.nvrtcCompileProgram(program, len(words), words):
        return 1

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        nvrtc[f"nvrtcGet{what}"](program, text := ctypes.create_string_buffer(size.value))
        return text.value

    with open(output, "wb") as ptx:  # noqa: PTH123
        ptx.write(fetch("PTX"))
    sys.stdout.buffer.write(fetch("ProgramLog"))
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # NVRTC's destructors would add a tenth to the time.
