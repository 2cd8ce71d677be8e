import copy
import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
from nbcuda import LaunchError
from tests.support import kernel

SOURCE = """
#include <cuda_fp16.h>
struct Body { char tag; double mass; float position[3]; };
struct Matrix { int rows, columns; float* data; };
struct Base { int id; };
struct Derived : Base { short extra; };
struct Link { Link* next; int value; };
union Word { int i; float f; };
enum class Mode : unsigned char { Off, On = 7 };
typedef float real;

__global__ void scalars(double* out, float f, int i, size_t s, bool b, char c, const int* maybe) {
  out[0] = f, out[1] = i, out[2] = s, out[3] = b, out[4] = c, out[5] = maybe ? *maybe : -1;
}
__global__ void number(real x[], int n) { for (int i = 0; i < n; i++) x[i] += i; }
__global__ void ints(int* x) { x[0] = 1; }
__global__ void twice(const float* in, float* out, int n) {
  for (int i = 0; i < n; i++) out[i] = 2 * in[i];
}
__global__ void both(float* a, float* b) { a[0] += 1; b[0] += 1; }
__global__ void through_const(const int* x) { const_cast<int*>(x)[0] = 5; }
__global__ void weigh(const Body* bodies, double* out) {
  Body b = bodies[threadIdx.x];
  out[threadIdx.x] = b.tag + b.mass * b.position[2];
}
__global__ void by_value(char pad, Body b, double* out, int k) { *out = pad + b.tag + b.mass * b.position[k]; }
__global__ void lengths(const float3* v, float* out) {
  float3 p = v[threadIdx.x];
  out[threadIdx.x] = p.x + 10 * p.y + 100 * p.z;
}
__global__ void fill(Matrix m) { m.data[threadIdx.x] = m.rows * m.columns; }
__global__ void odds(int* out, Derived d, Mode mode, Link link, const Word* word, int last = 9) {
  out[0] = d.id + d.extra, out[1] = int(mode), out[2] = link.value, out[3] = word->i, out[4] = last;
}
__global__ void swap_parts(float2* z, __half* h, __half value) { *z = {z->y, z->x}; *h = value; }
__global__ void nothing() {}
__global__ void top_byte(const unsigned char* bytes, int* out) { *out = bytes[3]; }
"""
BODY = np.dtype([("tag", "i1"), ("mass", "f8"), ("position", "f4", 3)], align=True)


@pytest.fixture(scope="module")
def run(device):
    module = nbcuda.compile(SOURCE, device=device)
    return lambda name, *args, threads=1, **keywords: module[name][1, threads](*args, **keywords)


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((3.0, 4, 5, True, "a", None), [3, 4, 5, 1, 97, -1]),
        ((3, np.int64(5), np.uint8(6), np.False_, -3, np.array([8], "i4")), [3, 5, 6, 0, -3, 8]),
        ((np.float64(0.5), True, 2**63, 1, b"b", None), [0.5, 1, 2**63, 1, 98, -1]),
        ((-np.inf, -(2**31), 64.0, 0, np.array(7), None), [-np.inf, -(2**31), 64, 0, 7, -1]),
    ],
)
def test_scalars_are_converted(run, given, expected):
    out = np.zeros(6)
    run("scalars", out, *given)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"i": 2**31}, r"`i` \(int\) needs a number from -2147483648 to 2147483647"),
        ({"s": -1}, r"`s` \(size_t\) needs a number from 0"),
        ({"i": 2.5}, "whole number, not the float 2.5"),
        ({"i": float("nan")}, "whole number"),
        ({"i": "3"}, "whole number"),
        ({"i": np.zeros(3, "i4")}, "not an array of 3 int32"),
        ({"f": 1e39}, "no larger than 3.4e"),
        ({"f": 1j}, "real number"),
        ({"f": None}, "real number"),
        ({"b": 2}, "from 0 to 1"),
        ({"maybe": [1, 2]}, r"`maybe`.*not the list.*np.array\(..., np.int32\)"),
        ({"maybe": 5}, "needs an array"),
        ({"maybe": np.array([None])}, "Python objects"),
        ({"maybe": np.ma.zeros(2, "i4")}, "masked"),
        ({"other": 1}, "`other` is not a parameter"),
    ],
)
def test_wrong_values_are_refused(run, change, words):
    good = {"out": np.zeros(6), "f": 1, "i": 1, "s": 1, "b": 1, "c": 1, "maybe": None}
    with pytest.raises(LaunchError, match=words):
        run("scalars", **good | change)


def test_argument_count(run):
    with pytest.raises(LaunchError, match=r"takes 2 arguments, but got 1; missing: `n`"):
        run("number", floats(3))
    with pytest.raises(LaunchError, match="takes 0 arguments, but got 1"):
        run("nothing", 1)
    run("nothing")


def test_wrong_dtype_names_the_cure(run):
    with pytest.raises(LaunchError, match=r"`in` \(const float\*\).*float64.*astype\(np.float32\)"):
        run("twice", np.zeros(8), floats(8), 8)
    with pytest.raises(LaunchError, match=r"`x` \(int\*\).*int64.*astype\(np.int32\)"):
        run("ints", np.zeros(8, np.int64))
    with pytest.raises(LaunchError, match=r">i4.*astype\(np.int32\)"):
        run("ints", np.zeros(8, ">i4"))


def test_a_parameter_named_like_a_python_keyword_gets_an_underscore(device):
    twice = kernel("__global__ void k(float* in, float* out) { *out = 2 * *in; }", device)
    x, out = np.full(1, 3, np.float32), floats(1)
    twice[1, 1](out=out, in_=x)
    assert out.tolist() == [6]
    with pytest.raises(LaunchError, match="`in_` is given twice"):
        twice[1, 1](out=out, **{"in": x, "in_": x})
    options = {"in_": x, "out": out, "size": 1, "blocks": [1]}
    assert nbcuda.tune(twice, **options, expected=lambda in_: {"out": 2 * in_}).best
    assert not nbcuda.tune(twice, **options, expected=lambda in_: {"out": 3 * in_}).best

    both = kernel("__global__ void k(float in, float in_, float* out) { *out = in - in_; }", device)
    both[1, 1](5, in_=1, out=out)
    assert out.tolist() == [4]


@pytest.mark.parametrize(
    "view", [np.transpose, np.asfortranarray, lambda a: a[::2, 1:], lambda a: a[::-1], np.ravel]
)
def test_any_layout_is_seen_in_c_order(run, view):
    array = view(floats(4, 6))
    expected = array + floats(*array.shape)
    run("number", array, array.size)
    assert_array_equal(array, expected)


def test_a_slice_leaves_its_neighbours_alone(run):
    array = np.zeros(7, np.float32)
    run("number", array[1::2], 3)
    assert_array_equal(array, [0, 0, 0, 1, 0, 2, 0])


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[::2], lambda a: a.reshape(2, 3).T])
def test_one_array_twice_is_one_buffer(run, view):
    array = np.zeros(6, np.float32)
    run("both", view(array), view(array))
    assert array[0] == 2


def test_overlapping_slices_share_memory(run):
    array = np.ones(5, np.float32)
    run("twice", array[:-1], array[1:], 4)
    assert_array_equal(array, [1, 2, 4, 8, 16])


def test_different_views_of_one_array(run):
    array = floats(3, 3)
    with pytest.raises(LaunchError, match="wrote to both"):
        run("both", array, array.T)
    assert_array_equal(array, floats(3, 3))
    run("twice", array.T, array, 9)
    assert_array_equal(array, 2 * floats(3, 3).T)
    run("both", array[:, 0], array[:, 1])
    assert_array_equal(array[0], [1, 7, 12])


def test_empty_and_read_only_arrays(run):
    run("twice", floats(0), floats(0, 3), 0)
    source, out = np.broadcast_to(np.float32(np.nan), 4), floats(4)
    run("twice", source, out, 4)
    assert np.isnan(out).all()


def test_writing_to_a_read_only_array_changes_nothing(run):
    a, b = floats(2), floats(2)
    b.flags.writeable = False
    with pytest.raises(LaunchError, match="wrote to `b`, which is read-only"):
        run("both", a, b)
    assert a[0] == b[0] == 0


def test_a_write_through_a_const_pointer_comes_back(run):
    x = np.zeros(1, np.int32)
    run("through_const", x)
    assert x[0] == 5


def test_record_arrays(run):
    bodies, out = np.array([(1, 2, (0, 0, 3)), (4, 5, (0, 0, 6))], BODY), np.zeros(2)
    run("weigh", bodies, out, threads=2)
    assert_array_equal(out, [7, 34])


def test_a_packed_dtype_is_shown_the_right_one(run):
    packed = np.zeros(2, [("tag", "i1"), ("mass", "f8"), ("position", "f4", 3)])
    with pytest.raises(LaunchError, match="the right dtype is ") as caught:
        run("weigh", packed, np.zeros(2))
    assert eval(str(caught.value).partition("the right dtype is ")[2]) == BODY


def test_fields_in_another_order_are_refused(run):
    with pytest.raises(LaunchError, match="right dtype"):
        run("lengths", np.zeros(1, [("z", "f4"), ("y", "f4"), ("x", "f4")]), floats(1))


def test_rows_as_vectors(run):
    out = floats(2)
    run("lengths", floats(2, 3), out, threads=2)
    assert_array_equal(out, [210, 543])
    with pytest.raises(LaunchError, match=r"\(n, 3\).*\(3, 4\)"):
        run("lengths", floats(3, 4), out)
    with pytest.raises(LaunchError, match=r"astype\(np.float32\)"):
        run("lengths", np.zeros((2, 3)), out)


@pytest.mark.parametrize(
    "body",
    [
        (1, 2.0, (0, 0, 3)),
        {"position": floats(3) + 1, "mass": 2, "tag": 1},
        namedtuple("Body", "mass tag position")(2, 1, [0, 0, 3]),
        np.array([(1, 2, (0, 0, 3))], BODY)[0],
    ],
)
def test_structs_by_value(run, body):
    out = np.zeros(1)
    run("by_value", 10, body, out, 2)
    assert out[0] == 17


def test_a_wrong_struct_names_its_fields(run):
    with pytest.raises(LaunchError, match=r"fields \(tag, mass, position\)"):
        run("by_value", 0, {"tag": 1, "weight": 2, "position": (0, 0, 0)}, np.zeros(1), 0)
    with pytest.raises(LaunchError, match=r"`b.position\[1\]`"):
        run("by_value", 0, (1, 2, (0, "x", 0)), np.zeros(1), 0)


def test_an_array_inside_a_struct(run):
    data = floats(2, 3)
    run("fill", {"rows": 2, "columns": 3, "data": data}, threads=6)
    assert (data == 6).all()


def test_bases_enums_unions_and_defaults(run):
    out = np.zeros(5, np.int32)
    run("odds", out, (1, 2), "On", (None, 4), np.array([5], np.int32))
    assert_array_equal(out, [3, 7, 4, 5, 9])


def test_complex_and_half(run):
    z, h = np.array([1 + 2j], np.complex64), np.zeros(1, np.float16)
    run("swap_parts", z, h, 1.5)
    assert (z[0], h[0]) == (2 + 1j, 1.5)


def test_device_arrays_stay_on_the_device(run, device):
    host = floats(2, 3).T
    array = nbcuda.to_device(host, device)
    twins = copy.deepcopy(array), pickle.loads(pickle.dumps(array))
    run("number", array, 6)
    run("both", array, array)
    assert (array.shape, array.dtype, len(array)) == ((3, 2), np.float32, 3)
    assert_array_equal(array.to_host().ravel(), [2, 4, 3, 7, 6, 10])
    for unchanged in (host, *twins):
        assert_array_equal(np.asarray(unchanged), floats(2, 3).T)


def test_launches_from_many_threads(run):
    def work(n):
        x = np.zeros(n, np.float32)
        run("number", x, n)
        return x

    with ThreadPoolExecutor(4) as pool:
        for n, x in enumerate(pool.map(work, range(60))):
            assert_array_equal(x, np.arange(n))


def test_parameters_that_are_aligned_to_over_16_bytes(device):
    source = """struct alignas(64) Wide { int a, b; };
    __global__ void k(char c, Wide w, int* out) { *out = 100 * c + 10 * w.a + w.b; }"""
    nbcuda.compile(source, device=device)["k"][1, 1](1, (2, 3), out := np.zeros(1, np.int32))
    assert out[0] == 123


def test_a_pointer_to_bytes_offers_a_view(run):
    one, out = np.float32([1]), np.zeros(1, np.int32)
    with pytest.raises(
        LaunchError, match=r"values with \.astype\(np\.uint8\).*\.view\(np\.uint8\)"
    ):
        run("top_byte", one, out)
    with pytest.raises(LaunchError, match=r"; pass its bytes with \.view\(np\.uint8\)"):
        run("top_byte", np.zeros(1, BODY), out)
    run("top_byte", one.view(np.uint8), out)
    assert out[0] == 0x3F  # IEEE 754 writes 1.0f as 0x3F800000.
