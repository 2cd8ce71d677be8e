"""Keeps libasan out of NVIDIA's compilers, which crash with it, in each Python that the tests start."""

import os
import sys

COMPILERS = ("nvcc", "ptxas", "nvdisasm", "/bin/sh")  # The shell runs nvcc's steps.


def drop_preload(event, arguments):
    if event == "subprocess.Popen":
        program, words, _, environment = arguments
        runs_nvrtc = any(os.fsdecode(word).endswith("nvrtc/compiling.py") for word in words)
        if environment and (runs_nvrtc or os.fsdecode(program).endswith(COMPILERS)):
            environment.pop("LD_PRELOAD", None)


sys.addaudithook(drop_preload)
