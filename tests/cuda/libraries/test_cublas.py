"""cuBLAS against NumPy, over seeded shapes, transposes, leading dimensions and increments.

Each operand's allocation ends at its last element, so a bounds check that is too strict fails too.
"""

import ml_dtypes
import numpy as np
import pytest

from tests.cuda.libraries.calling import Host, Value
from tests.cuda.libraries.operands import (
    LEFT,
    LOWER,
    RIGHT,
    UPPER,
    C,
    Draw,
    N,
    Stored,
    T,
    apply,
    band,
    banded,
    half,
    packed,
)  # fmt: skip

pytestmark = pytest.mark.end_to_end
SEEDS = 30
NOT_INITIALIZED, INVALID_VALUE, MAPPING_ERROR, EXECUTION_FAILED, NOT_SUPPORTED = 1, 7, 11, 13, 15
HALF, BF16, FLOAT, DOUBLE = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
DATA_TYPES = {FLOAT: 0, DOUBLE: 1, HALF: 2, np.int8: 3, np.int32: 10, BF16: 14}
COMPUTE_TYPES = {HALF: 64, FLOAT: 68, DOUBLE: 70, np.int32: 72}


@pytest.fixture(params=[FLOAT, DOUBLE])
def dtype(request):
    return request.param


@pytest.fixture
def draws(dtype):
    return [Draw(seed, dtype) for seed in range(SEEDS)]


@pytest.fixture
def call(cublas, handle, dtype):
    """Calls a routine of this precision, whose letter goes first or in place of a `?`."""
    letter = "S" if dtype is FLOAT else "D"

    def routine(name, *arguments):
        name = name.replace("?", letter.lower()) if "?" in name else letter + name
        cublas(name, handle, *arguments)

    return routine


def test_reductions(call, draws, dtype):
    def result(name, *arguments, dtype=dtype):
        call(name, *arguments, Host(out := np.full(1, -1, dtype)))
        return out[0]

    for draw in draws:
        (n,) = draw.sizes(1)
        x, y, close = draw.vector(n), draw.vector(n), {"abs": 500 * float(np.finfo(dtype).eps)}
        assert result("dot_v2", n, *x, *y) == pytest.approx(x.old @ y.old, **close)
        sizes = np.abs(x.old if x.step > 0 else [])  # A negative increment gives 0.
        assert result("asum_v2", n, *x) == pytest.approx(sizes.sum(), **close)
        assert result("nrm2_v2", n, *x) == pytest.approx(np.linalg.norm(sizes), **close)
        for name, find in ("I?amax_v2", np.argmax), ("I?amin_v2", np.argmin):
            assert result(name, n, *x, dtype=np.int32) == (1 + find(sizes) if sizes.size else 0)
    ties = np.array([2, -1, -3, 1, 3], dtype)
    assert [result(f"I?am{m}_v2", 5, ties, 1, dtype=np.int32) for m in ("ax", "in")] == [3, 2]


def test_vector_updates(call, draws, dtype):
    for draw in draws:
        (n,), a, (c, s) = draw.sizes(1), draw.scalar(), draw.values(2)
        h = draw.values(2, 2)
        cases = {
            "axpy_v2": ([a], [], [[1, 0], [a, 1]]),
            "copy_v2": ([], [], [[1, 0], [1, 0]]),
            "swap_v2": ([], [], [[0, 1], [1, 0]]),
            "rot_v2": ([], [c, s], [[c, s], [-s, c]]),
            "rotm_v2": ([], [Host(np.array([-1, *h.T.ravel()], dtype))], h),
        }
        for name, (before, after, mixing) in cases.items():
            x, y = draw.vector(n), draw.vector(n)
            call(name, n, *before, *x, *y, *after)
            for found, expected in zip((x, y), np.array(mixing) @ [x.old, y.old], strict=True):
                found.check(expected)
        call("scal_v2", n, a, *(x := draw.vector(n)))
        x.check(x.old * (a if x.step > 0 else 1))


def test_making_rotations(call, dtype):
    a, b, c, s = (np.array([v], dtype) for v in (3, 4, 0, 0))
    call("rotg_v2", *map(Host, (a, b, c, s)))
    assert (a[0], c[0], s[0]) == pytest.approx((5, 0.6, 0.8))
    d1, d2, x, y = (np.array([v], dtype) for v in (2, 3, 4, 5))
    call("rotmg_v2", *map(Host, (d1, d2, x, y)), Host(param := np.zeros(5, dtype)))
    call("rotm_v2", 1, first := np.array([4], dtype), 1, y, 1, Host(param))
    assert (first[0], y[0], d1[0] * x[0] ** 2) == pytest.approx((x[0], 0, 107), abs=1e-4)


def spoilt_unless_read(stored, beta):
    """Fills an output with NaNs if beta is 0, since it must then be written without being read."""
    if beta == 0:
        stored.view[...] = stored.gap
    return stored


def test_general_matrix_and_vector(call, draws):
    for draw in draws:
        (m, n), op = draw.sizes(2, least=1), draw.choice(N, T, C)
        alpha, beta, (below, above) = (
            draw.scalar(),
            draw.scalar(),
            draw.random.integers(4, size=2).tolist(),
        )
        a, x = draw.matrix(m, n), draw.vector(m if op else n)
        y = spoilt_unless_read(draw.vector(n if op else m), beta)
        call("gemv_v2", op, m, n, alpha, *a, *x, beta, *y)
        y.check(alpha * apply(op, a.old) @ x.old + beta * y.old)
        y, storage = draw.vector(n if op else m), draw.store(banded(a.old, below, above))
        call("gbmv_v2", op, m, n, below, above, alpha, *storage, *x, beta, *y)
        y.check(alpha * apply(op, band(a.old, below, above)) @ x.old + beta * y.old)
        x, y = draw.vector(m), draw.vector(n)
        call("ger_v2", m, n, alpha, *x, *y, *a)
        a.check(a.old + alpha * np.outer(x.old, y.old))


def symmetric(draw, uplo, n):
    """Returns a symmetric matrix, and its storage with NaNs in the triangle that is not used."""
    values = draw.values(n, n)
    values = values + values.T
    return values, draw.store(np.where(half(uplo, n), values, np.nan))


def test_symmetric_matrix_and_vector(call, draws, dtype):
    for draw in draws:
        (n,), uplo, k = draw.sizes(1), draw.choice(LOWER, UPPER), draw.choice(0, 1, 3)
        (full, a), x, alpha, beta = (
            symmetric(draw, uplo, n),
            draw.vector(n),
            draw.scalar(),
            draw.scalar(),
        )
        storage = draw.store(banded(full, *((0, k) if uplo == UPPER else (k, 0))))
        products = {
            "symv_v2": ([alpha, *a], full),
            "sbmv_v2": ([k, alpha, *storage], band(full, k, k)),
            "spmv_v2": ([alpha, packed(uplo, full).memory], full),
        }
        for name, (arguments, matrix) in products.items():
            call(name, uplo, n, *arguments, *x, beta, *(y := draw.vector(n)))
            y.check(alpha * matrix @ x.old + beta * y.old)
        y = draw.vector(n)
        twice = np.outer(x.old, y.old) + np.outer(y.old, x.old)
        for rank, vectors, change in ("", [*x], np.outer(x.old, x.old)), ("2", [*x, *y], twice):
            call(f"syr{rank}_v2", uplo, n, alpha, *vectors, *(a := draw.store(full)))
            a.check(full + alpha * change * half(uplo, n))
            call(f"spr{rank}_v2", uplo, n, alpha, *vectors, (ap := packed(uplo, full)).memory)
            ap.check(packed(uplo, full + alpha * change).old)


def triangular(draw, n):
    """Returns the three modes of a triangle, its values as stored, and the matrix that they mean."""
    uplo, op, unit = draw.choice(LOWER, UPPER), draw.choice(N, T, C), draw.choice(0, 1)
    values = draw.solvable(n)
    meant = np.where(np.eye(n) * unit, 1, values * half(uplo, n)).astype(DOUBLE)
    return (uplo, op, unit), np.where(half(uplo, n), values, np.nan), apply(op, meant)


def test_triangular_matrix_and_vector(call, draws):
    for draw in draws:
        (n,), k = draw.sizes(1), draw.choice(0, 1, 3)
        modes, values, meant = triangular(draw, n)
        storage = draw.store(banded(values, *((0, k) if modes[0] == UPPER else (k, 0))))
        kinds = {
            "tr": ([*draw.store(values)], meant),
            "tb": ([k, *storage], band(meant, k, k)),
            "tp": ([packed(modes[0], values).memory], meant),
        }
        for kind, (arguments, matrix) in kinds.items():
            call(f"{kind}mv_v2", *modes, n, *arguments, *(x := draw.vector(n)))
            x.check(matrix @ x.old)
            call(f"{kind}sv_v2", *modes, n, *arguments, *(x := draw.vector(n)))
            x.check(np.linalg.solve(matrix, x.old))


def test_gemm_and_geam(call, draws):
    for draw in draws * 3:
        (m, n, k), ops = draw.sizes(3), (draw.choice(N, T, C), draw.choice(N, T, C))
        alpha, beta = draw.scalar(), draw.scalar()
        a, b = draw.matrix(m, k, ops[0]), draw.matrix(k, n, ops[1])
        c = spoilt_unless_read(draw.matrix(m, n), beta)
        call("gemm_v2", *ops, m, n, k, alpha, *a, *b, beta, *c)
        c.check(alpha * apply(ops[0], a.old) @ apply(ops[1], b.old) + beta * c.old)
        a, b = draw.matrix(m, n, ops[0]), draw.matrix(m, n, ops[1])
        call("geam", *ops, m, n, alpha, *a, beta, b.memory if beta else None, b.step, *c)
        c.check(alpha * apply(ops[0], a.old) + beta * apply(ops[1], b.old))
        call("geam", N, ops[1], m, n, alpha, *(c := draw.matrix(m, n)), beta, *b, *c)
        c.check(alpha * c.old + beta * apply(ops[1], b.old))


def test_symmetric_matrices(call, draws):
    for draw in draws:
        (m, n), uplo, side = draw.sizes(2), draw.choice(LOWER, UPPER), draw.choice(LEFT, RIGHT)
        alpha, beta, op = draw.scalar(), draw.scalar(), draw.choice(N, T, C)
        (full, a), b, c = (
            symmetric(draw, uplo, n if side else m),
            draw.matrix(m, n),
            draw.matrix(m, n),
        )
        call("symm_v2", side, uplo, m, n, alpha, *a, *b, beta, *c)
        c.check(alpha * (b.old @ full if side else full @ b.old) + beta * c.old)
        a, b = draw.matrix(n, m, op), draw.matrix(n, m, op)
        x, y = apply(op, a.old), apply(op, b.old)
        for name, given, change in ("syrk", [*a], x @ x.T), ("syr2k", [*a, *b], x @ y.T + y @ x.T):
            call(f"{name}_v2", uplo, op, n, m, alpha, *given, beta, *(c := draw.matrix(n, n)))
            c.check(np.where(half(uplo, n), alpha * change + beta * c.old, c.old))


def test_triangular_and_diagonal_matrices(call, draws):
    for draw in draws:
        (m, n), side, alpha = draw.sizes(2), draw.choice(LEFT, RIGHT), draw.scalar()
        modes, values, meant = triangular(draw, n if side else m)

        def times(matrix, other, side=side):
            return other @ matrix if side else matrix @ other

        a, b, c = draw.store(values), draw.matrix(m, n), draw.matrix(m, n)
        for out in c, b:
            call("trmm_v2", side, *modes, m, n, alpha, *a, *b, *out)
            out.check(alpha * times(meant, b.old))
        call("trsm_v2", side, *modes, m, n, alpha, *a, *(b := draw.matrix(m, n)))
        b.check(alpha * times(np.linalg.inv(meant), b.old))
        batch = [Stored(draw.values(m, n), m + 2) for _ in range(2)]
        call(
            "trsmBatched",
            side,
            *modes,
            m,
            n,
            alpha,
            [a.memory] * 2,
            a.step,
            [b.memory for b in batch],
            m + 2,
            2,
        )
        for b in batch:
            b.check(alpha * times(np.linalg.inv(meant), b.old))
        call("dgmm", side, m, n, *(a := draw.matrix(m, n)), *(x := draw.vector(len(meant))), *c)
        c.check(times(np.diag(x.old), a.old))


class Batch:
    """Operands of one shape, for the routines that take pointers to them or a stride."""

    def __init__(self, count, values, step):
        self.items, self.step = [Stored(values(), step) for _ in range(count)], step
        self.stride = len(self.items[0].memory) + 4
        self.joined = np.concatenate([np.resize(x.memory, self.stride) for x in self.items])[:-4]

    def arguments(self, form, *types):
        if form == "StridedBatched":
            return [self.joined, *types, self.step, self.stride]
        return [[x.memory for x in self.items] if form else self.items[0].memory, *types, self.step]

    def check(self, form, expected, tolerance=None):
        for i, (item, values) in enumerate(zip(self.items, expected, strict=True)):
            if form == "StridedBatched":
                item.memory[:] = self.joined[i * self.stride :][: len(item.memory)]
            item.check(values, tolerance)


def check_product(cublas, handle, name, form, seed, scale, source, target):
    draw = Draw(seed, DOUBLE)
    (m, n, k), ops = draw.sizes(3, least=1), (draw.choice(N, T), draw.choice(N, T))
    count, size = draw.choice(1, 2, 5) if form else 1, 30 if source is np.int8 else 1

    def batch(dtype, shape, op=N):
        shape = shape[::-1] if op else shape
        return Batch(
            count,
            lambda: np.clip(size * draw.values(*shape), -127, 127).astype(dtype),
            shape[0] // 4 * 4 + 4,
        )

    a, b, c = batch(source, (m, k), ops[0]), batch(source, (k, n), ops[1]), batch(target, (m, n))
    alpha, beta, is_typed = (
        scale(draw.choice(1, -2, 1.5)),
        scale(draw.choice(0, 1, 3)),
        "Ex" in name,
    )
    given = [
        x.arguments(form, *[DATA_TYPES[t]] * is_typed)
        for x, t in ((a, source), (b, source), (c, target))
    ]
    last = [count] * bool(form) + [COMPUTE_TYPES[scale], -1] * name.startswith("Gemm")
    cublas(name, handle, *ops, m, n, k, alpha, *given[0], *given[1], beta, *given[2], *last)
    triples = zip(a.items, b.items, c.items, strict=True)
    expected = [
        float(alpha) * apply(ops[0], x.old) @ apply(ops[1], y.old) + float(beta) * z.old
        for x, y, z in triples
    ]
    c.check(form, expected, {HALF: 2**-10, BF16: 2**-7, np.int32: 1e-12}.get(target))


@pytest.mark.parametrize("form", ["", "Batched", "StridedBatched"])
def test_batches_and_mixed_types(cublas, handle, form):
    cases = [(f"Hgemm{form}", HALF, HALF, HALF)]
    cases += [
        (f"{letter}gemm{form or '_v2'}", t, t, t) for letter, t in (("S", FLOAT), ("D", DOUBLE))
    ]
    mixed = [(FLOAT, source, target) for source in (HALF, BF16) for target in (source, FLOAT)]
    mixed += [(FLOAT, FLOAT, FLOAT), (FLOAT, np.int8, FLOAT)]
    cases += [("SgemmEx", *types) for types in mixed if not form]
    mixed += [(HALF, HALF, HALF), (DOUBLE, DOUBLE, DOUBLE), (np.int32, np.int8, np.int32)]
    for name, *types in cases + [(f"Gemm{form}Ex", *types) for types in mixed]:
        for seed in range(8):
            check_product(cublas, handle, name, form, seed, *types)


@pytest.mark.parametrize("form", ["Batched", "StridedBatched"])
def test_batched_gemv(call, dtype, form):
    draw = Draw(0, dtype)
    a, x, y = (
        Batch(3, lambda s=s: draw.values(*s), step)
        for s, step in (((4, 5), 6), ((4,), 2), ((5,), 1))
    )
    call(
        f"gemv{form}",
        T,
        4,
        5,
        dtype(2),
        *a.arguments(form),
        *x.arguments(form),
        dtype(3),
        *y.arguments(form),
        3,
    )
    triples = zip(a.items, x.items, y.items, strict=True)
    y.check(form, [2 * a.old.T @ x.old + 3 * y.old for a, x, y in triples])


def test_factors_solutions_and_inverses(call, draws, dtype):
    for draw in draws[:10]:
        (n, columns), op, has_pivots = (
            draw.sizes(2, least=1),
            draw.choice(N, T),
            draw.choice(0, 1, 1),
        )
        order = draw.random.permutation(n) if has_pivots else np.arange(n)
        a = Batch(2, lambda: draw.solvable(n)[order], n + 1)  # noqa: B023
        b, inverse = (Batch(2, lambda k=k: draw.values(n, k), n + 2) for k in (columns, n))  # noqa: B023
        pivots, infos = np.zeros(2 * n, np.int32) if has_pivots else None, np.ones(2, np.int32)
        lu, info = a.arguments("Batched"), np.ones(1, np.int32)
        call("getrfBatched", n, *lu, pivots, infos, 2)
        call("getrsBatched", op, n, columns, *lu, pivots, *b.arguments("Batched"), Host(info), 2)
        assert not infos.any() and not info.any()
        call("getriBatched", n, *lu, pivots, *inverse.arguments("Batched"), infos, 2)
        inverses = [np.linalg.inv(x.old) for x in a.items]
        inverse.check("Batched", inverses)
        b.check("Batched", [apply(op, x) @ y.old for x, y in zip(inverses, b.items, strict=True)])
    singular, pivots = np.array([1, 2, 2, 4], dtype), np.zeros(2, np.int32)
    call("getrfBatched", 2, [singular], 2, pivots, infos, 1)
    assert (singular.tolist(), pivots.tolist(), infos[0]) == ([2, 0.5, 4, 0], [2, 2], 2)


def test_copies(cublas):
    for seed in range(SEEDS):
        draw = Draw(seed, (FLOAT, DOUBLE, HALF)[seed % 3])
        (m, n), size = draw.sizes(2), draw.dtype().itemsize
        stream = draw.choice([], [None])
        suffix = "Async" * len(stream)
        vectors = [draw.vector(n, steps=(1, 1, 2, 3)) for _ in range(3)]
        for kind, shape, (x, y, z) in (
            ("Vector", [n], vectors),
            ("Matrix", [m, n], [draw.matrix(m, n) for _ in range(3)]),
        ):
            cublas(f"Set{kind}{suffix}", *shape, size, Host(x.memory), x.step, *y, *stream)
            cublas(f"Get{kind}{suffix}", *shape, size, *y, Host(z.memory), z.step, *stream)
            y.check(x.old, 1e-30), z.check(x.old, 1e-30)


def test_settings_and_scalars_on_the_device(cublas):
    handle, x = cublas.create("Create_v2"), np.array([1, 2, 3], FLOAT)
    for setting, value in (
        ("Stream_v2", 2),
        ("MathMode", 3),
        ("AtomicsMode", 1),
        ("PointerMode_v2", 1),
    ):
        cublas(f"Set{setting}", handle, value)
        cublas(f"Get{setting}", handle, Host(found := np.zeros(1, np.int64)))
        assert found[0] == value
    cublas("Sscal_v2", handle, 3, np.array([2], FLOAT), x, 1)
    cublas("Sdot_v2", handle, 3, x, 1, x, 1, result := np.zeros(1, FLOAT))
    assert result[0] == 56
    assert cublas.status("Sscal_v2", handle, 3, FLOAT(2), x, 1) == EXECUTION_FAILED
    cublas("Destroy_v2", handle)
    assert cublas.status("Sscal_v2", handle, 3, result, x, 1) == NOT_INITIALIZED


def test_legacy_routines(cublas):
    draw = Draw(0, DOUBLE)
    a, b, c, two = draw.matrix(3, 5, T), draw.matrix(5, 4), draw.matrix(3, 4), Value(DOUBLE(2))
    cublas.status("Dgemm", ord("t"), ord("N"), 3, 4, 5, two, *a, *b, two, *c)
    c.check(2 * a.old.T @ b.old + 2 * c.old)
    a, b = draw.store(draw.solvable(4)), draw.matrix(3, 4)
    cublas.status("Dtrsm", *b"RUTN", 3, 4, two, *a, *b)
    b.check(2 * b.old @ np.linalg.inv(np.triu(a.old).T))
    assert cublas.status("GetError") == 0
    cublas.status("Dtrsm", *b"RUXN", 3, 4, two, *a, *b)
    assert [cublas.status("GetError") for _ in range(2)] == [INVALID_VALUE, 0]


def test_xt_takes_host_and_device_memory(cublas):
    handle, draw = cublas.create("XtCreate"), Draw(0, DOUBLE)
    a, b, c = draw.matrix(3, 5, T), draw.matrix(5, 4), draw.matrix(3, 4)
    cublas(
        "XtDgemm",
        handle,
        T,
        N,
        3,
        4,
        5,
        DOUBLE(2),
        Host(a.memory),
        a.step,
        *b,
        DOUBLE(1),
        Host(c.memory),
        c.step,
    )
    c.check(2 * a.old.T @ b.old + c.old)


def test_lt_in_both_orders(cublas):
    def describe(kind, arguments, attributes):
        made = cublas.create(f"Lt{kind}Create", *arguments)
        for attribute, value in attributes.items():
            cublas(f"Lt{kind}SetAttribute", made, attribute, value, value.itemsize)
        return made

    def operand(draw, shape, by_rows):
        stored = shape[::-1] if by_rows else shape
        batch = Batch(2, lambda: draw.values(*stored), stored[0] + draw.choice(0, 3))
        attributes = {1: np.int32(by_rows), 5: np.int32(2), 6: np.int64(batch.stride)}
        layout = describe("MatrixLayout", [DATA_TYPES[FLOAT], *shape, batch.step], attributes)
        return batch, [batch.joined, layout], np.array([apply(by_rows, x.old) for x in batch.items])

    handle = cublas.create("LtCreate")
    for draw in (Draw(seed, FLOAT) for seed in range(SEEDS)):
        (m, n, k), (op_a, op_b, by_rows) = (
            draw.sizes(3, least=1),
            (draw.choice(0, 1) for _ in range(3)),
        )
        _, a, x = operand(draw, (k, m) if op_a else (m, k), draw.choice(0, 1))
        _, b, y = operand(draw, (n, k) if op_b else (k, n), draw.choice(0, 1))
        (_, c, z), (result, d, _) = (operand(draw, (m, n), by_rows) for _ in range(2))
        product = describe(
            "MatmulDesc",
            [COMPUTE_TYPES[FLOAT], DATA_TYPES[FLOAT]],
            {3: np.int32(op_a), 4: np.int32(op_b)},
        )
        cublas("LtMatmul", handle, product, FLOAT(2), *a, *b, FLOAT(3), *c, *d, None, None, 0, None)
        expected = [2 * apply(op_a, x[i]) @ apply(op_b, y[i]) + 3 * z[i] for i in range(2)]
        result.check("StridedBatched", [apply(by_rows, values) for values in expected])


def ones(n, dtype=FLOAT):
    return np.ones(n, dtype)


def gemm(**changes):
    """Returns a valid product of a 2 x 4 and a 4 x 3 matrix, with some arguments changed."""
    valid = {"transa": N, "transb": N, "m": 2, "n": 3, "k": 4, "alpha": FLOAT(1)}
    valid |= {
        "A": ones(8),
        "lda": 2,
        "B": ones(12),
        "ldb": 4,
        "beta": FLOAT(0),
        "C": ones(6),
        "ldc": 2,
    }
    return "Sgemm_v2", *(valid | changes).values()


def typed(a, b, c, compute, lda=4):
    operands = [x for t in (a, b, c) for x in (ones(32, t), DATA_TYPES[t], lda)]
    scale = compute(1)
    return (
        "GemmEx",
        N,
        N,
        4,
        4,
        4,
        scale,
        *operands[:6],
        scale,
        *operands[6:],
        COMPUTE_TYPES[compute],
        -1,
    )


def test_statuses(cublas, handle):
    one, square = FLOAT(1), ones(4)
    cases = {
        0: [gemm(), gemm(m=0, A=None, C=None), gemm(alpha=FLOAT(0), A=None, B=None)],
        INVALID_VALUE: [
            *(gemm(**{size: -1}) for size in "mnk"),
            gemm(lda=1), gemm(ldb=3), gemm(ldc=1), gemm(transa=T), gemm(transb=T, ldb=2),
            gemm(m=0, lda=0), gemm(transa=3), gemm(alpha=None), gemm(beta=ones(1)),
            ("Sgemv_v2", N, 2, 2, one, square, 2, square, 0, one, ones(2), 1),
            ("Ssyrk_v2", 2, N, 2, 2, one, square, 2, one, ones(4), 2),
            ("Strsm_v2", RIGHT, LOWER, N, 0, 1, 2, one, square, 1, ones(2), 1),
            ("Sgeam", T, N, 2, 2, one, square, 2, one, ones(4), 2, square, 2),
            ("SetPointerMode_v2", 2), ("SetMathMode", 99),
        ],
        EXECUTION_FAILED: [
            gemm(A=ones(7)), gemm(B=ones(11)), gemm(C=ones(5)), gemm(ldc=3), gemm(C=None),
            gemm(A=Host(ones(8))), gemm(m=2**31 - 1, n=2**31 - 1, lda=2**31 - 1, ldc=2**31 - 1),
            ("Saxpy_v2", 3, one, ones(4), -2, ones(3), 1),
            ("Daxpy_v2", 4, DOUBLE(1), square, 1, ones(4), 1),
            ("SgemmBatched", *gemm(A=[ones(8)], B=[ones(12)], C=[ones(6)])[1:], 2),
            ("SgemmBatched", *gemm(A=Host(np.zeros(1, np.int64)), B=[ones(12)], C=[ones(6)])[1:], 1),
        ],
        NOT_SUPPORTED: [
            typed(HALF, FLOAT, FLOAT, FLOAT), typed(FLOAT, FLOAT, HALF, FLOAT),
            typed(BF16, BF16, BF16, HALF), typed(np.int8, np.int8, np.int32, np.int32, lda=5),
        ],
    }  # fmt: skip
    for status, calls in cases.items():
        found = [cublas.status(name, handle, *arguments) for name, *arguments in calls]
        assert found == [status] * len(calls)
    assert cublas.status("SetVector", 5, 4, Host(ones(5)), 1, square, 1) == MAPPING_ERROR
    assert cublas.status("GetVector", 4, 4, Host(square), 1, ones(4), 1) == MAPPING_ERROR
    assert cublas.status("SetVector", 4, 4, Host(square), 0, ones(4), 1) == INVALID_VALUE
