"""Each recorded value equals what a store that is inserted before its line gives.

The stores run in the optimised build, with no probes, so they share nothing with the debugger.
"""

import random

import numpy as np
import pytest

import nbcuda

THREADS, HITS = 40, 3
TYPES = {"unsigned": "u4", "short": "i2", "unsigned char": "u1", "unsigned long long": "u8"}
TYPES |= {"float": "f4", "bool": "?"}
PRELUDE = """struct Pair { unsigned a; short b; };
#define PARAMS const unsigned* x, long long* seen, int* counts
#define ARGS x, seen, counts
"""
WATCH = (
    "{{ int* c = counts + {site} * {threads} + threadIdx.x; if (blockIdx.x == 1 && (*c)++ < {hits}) "
    "{{ long long* o = seen + (({site} * {threads} + threadIdx.x) * {hits} + *c - 1) * {width}; {stores} }} }} "
)
WIDTH = 6


class Writer:
    """Writes a source as lines, each with the variables that have values before it."""

    def __init__(self, seed):
        self.random, self.lines, self.names, self.functions = random.Random(seed), [], 0, []

    def add(self, text, scope=None):
        known = self.random.sample(sorted(scope), min(WIDTH, len(scope))) if scope else []
        self.lines.append((text, {name: scope[name] for name in known}))

    def number(self, scope, depth=2):
        pick = self.random.choice
        if not depth or self.random.random() < 0.2:
            leaves = [
                *(f"(unsigned)(int){name}" for name in scope),
                "threadIdx.x",
                f"{pick(range(9))}u",
            ]
            return pick(leaves)
        a, b, c = (self.number(scope, depth - 1) for _ in range(3))
        forms = [
            f"({a} {pick('+-*^|&')} {b})",
            f"x[{a} % 64]",
            f"({a} < {b} ? {c} : {a})",
            f"min({a}, {b})",
        ]
        return pick(
            forms + [f"{name}(ARGS, {a}, {b} % 99)" for name in self.functions[-1:] * (depth == 2)]
        )

    def value(self, type, scope):
        return f"({type})({self.number(scope)} % {2 if type == 'bool' else 1000})"

    def block(self, scope, depth, is_uniform, fixed=(), in_loop=False):
        scope, pick = dict(scope), self.random.choice
        for _ in range(self.random.randint(2, 4) + 3 * (depth == 2)):
            kinds = ["declare", "assign", "assign", "struct", *["if", "for", "while"] * bool(depth)]
            kind = pick(kinds + ["barrier"] * is_uniform + ["leave"] * (in_loop and not is_uniform))
            self.names += 1
            name, free = f"v{self.names}", [n for n in scope if n not in fixed]
            if kind == "declare" or not free:
                self.add(
                    f"{(type := pick(list(TYPES)))} {name} = {self.value(type, scope)};", scope
                )
                scope[name] = TYPES[type]
            elif kind == "assign":
                self.assign(pick(free), scope)
            elif kind == "struct":
                self.add(
                    f"Pair {name} = {{{self.number(scope)}, 7}}; unsigned {name}s[2] = {{3, {name}.a}};",
                    scope,
                )
                scope |= {f"{name}.a": "u4", f"{name}.b": "i2", f"{name}s[1]": "u4"}
            elif kind == "barrier":
                self.add(f"s[threadIdx.x] = {self.number(scope)};", scope)
                self.add("__syncthreads();", scope)
                self.add(f"unsigned {name} = s[{self.number(scope, 0)} % {THREADS}];", scope)
                scope[name] = "u4"
                self.add("__syncthreads();", scope)
            elif kind == "leave":
                self.add(
                    f"if ({self.number(scope)} % 3 == 0) {pick(['break', 'continue'])};", scope
                )
            elif kind == "if":
                self.add(f"if (({self.number(scope)} + threadIdx.x) % 3) {{", scope)
                self.block(scope, depth - 1, False, fixed, in_loop)
                self.add("} else {")
                self.block(scope, depth - 1, False, fixed, in_loop)
                self.add("}")
            else:
                stays = is_uniform and self.random.random() < 0.5
                end = "2" if stays else "threadIdx.x % 4"
                if kind == "for":
                    self.add(f"for (unsigned {name} = 0; {name} < {end}; {name}++) {{")
                else:
                    self.add(f"unsigned {name} = 0;", scope)
                    self.add(f"while ({name}++ < {end}) {{")
                self.block(scope | {name: "u4"}, depth - 1, stays, (*fixed, name), not stays)
                self.add("}")
        return scope

    def assign(self, name, scope):
        type = next(type for type, dtype in TYPES.items() if dtype == scope[name])
        first, second = self.value(type, scope).split(" % ", 1)
        self.add(f"{name} = {first}", scope)  # The statement goes on over a second line.
        self.add(f"  % {second};")

    def source(self):
        for number, kind in enumerate(
            ("__device__", "template <int N> __device__ __forceinline__")
        ):
            self.add(f"{kind} unsigned f{number}(PARAMS, unsigned p, short q) {{")
            scope = self.block({"p": "u4", "q": "i2"}, 1, False)
            self.add(f"return {self.number(scope)};", scope)
            self.add("}")
            self.functions.append(f"f{number}" + "<3>" * number)
        self.add("__global__ void k(PARAMS, unsigned n) {")
        self.add(f"__shared__ unsigned s[{THREADS}];")
        self.add(f"n += {self.functions[-1]}(ARGS, threadIdx.x, 2) + f0(ARGS, n, 1);", {"n": "u4"})
        self.block({"n": "u4"}, 2, True)
        self.add("}")
        return self.lines


def with_stores(lines):
    for site, (text, known) in enumerate(lines):
        stores = " ".join(f"o[{n}] = {name};" for n, name in enumerate(known))
        sizes = {"site": site, "threads": THREADS, "hits": HITS, "width": WIDTH}
        yield WATCH.format(stores=stores, **sizes) * bool(known) + text


def recorded(recording, name, line, hit):
    if name.endswith("[1]"):
        return recording.values(name[:-3], line, hit)[:, 1]
    variable, _, member = name.partition(".")
    values = recording.values(variable, line=line, hit=hit)
    return values[member] if member else values


def check(seed):
    lines, x = Writer(seed).source(), np.random.default_rng(seed).integers(0, 999, 64, "u4")
    seen = np.zeros((len(lines), THREADS, HITS, WIDTH), np.int64)
    counts = np.zeros((len(lines), THREADS), np.int32)
    plain = nbcuda.compile(PRELUDE + "\n".join(text for text, _ in lines))["k"]
    recording = plain[2, THREADS].debug(x, seen, counts, 5, block=1)
    nbcuda.compile(PRELUDE + "\n".join(with_stores(lines)))["k"][2, THREADS](x, seen, counts, 5)
    compared = 0
    for site, (text, known) in enumerate(lines):
        line = site + 1 + PRELUDE.count("\n")
        has_no_code = known and not recording.recorded.build.lines.get((1, line))
        if has_no_code and not counts[site].any():
            continue  # nvcc makes no code for a branch that it can see is never taken.
        if has_no_code and text.endswith(("break;", "continue;")):  # Its condition is a constant.
            with pytest.raises(nbcuda.LaunchError, match=f"line {line} has no code"):
                recorded(recording, next(iter(known)), line, 1)
            continue
        for (column, name), hit in ((c, h) for c in enumerate(known) for h in range(HITS)):
            values, comes = recorded(recording, name, line, hit + 1), counts[site] > hit
            assert values.dtype == known[name]
            assert np.array_equal(np.ma.getmaskarray(values), ~comes), (line, text, name, hit)
            assert np.array_equal(values.data[comes], seen[site, comes, hit, column]), (line, name)
            compared += comes.sum()
    assert compared > 1000


@pytest.mark.end_to_end
@pytest.mark.parametrize("seed", range(3))
def test_every_value_is_what_an_inserted_store_gives(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3, 60))
def test_more_kernels(seed):
    check(seed)
