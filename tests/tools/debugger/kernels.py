"""Helpers for the debugger's tests. A comment such as `// sum` names its line."""

import functools

import numpy as np

import nbcuda


@functools.cache
def compiled(source):
    return nbcuda.compile(source)


def line_of(source, label):
    (line,) = [n for n, text in enumerate(source.split("\n"), 1) if text.endswith(f"// {label}")]
    return line


def ramp(size, dtype=np.float32):
    return np.arange(size, dtype=dtype)


def leaves(origin):
    """The inputs that an element came from in the end, as names and indices."""
    if origin.line is None:
        return {(origin.name, origin.index)}
    return set().union(*map(leaves, origin.reads))
