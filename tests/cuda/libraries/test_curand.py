"""cuRAND's host and device APIs against NVIDIA's host generator, bit for bit."""

import ctypes
from ctypes import byref, c_size_t, c_void_p

import numpy as np
import pytest

import nbcuda
from nbcuda.toolchain import find_nvcc, libraries
from tests.cuda.libraries.calling import Host, Value

pytestmark = pytest.mark.end_to_end
XORWOW, MRG32K3A, MTGP32, MT19937, PHILOX, SOBOL32, SCRAMBLED_SOBOL64 = (
    101,
    121,
    141,
    142,
    161,
    201,
    204,
)
DEFAULT, SEEDED, LEGACY, DYNAMIC = 101, 102, 103, 104
NOT_INITIALIZED, TYPE_ERROR, OUT_OF_RANGE, NOT_MULTIPLE, LAUNCH_FAILURE = 101, 103, 104, 105, 201
f32, f64 = np.float32, np.float64
DISTRIBUTIONS = [
    ("Uniform", f32, []),
    ("UniformDouble", f64, []),
    ("Normal", f32, [f32(1), f32(2)]),
    ("NormalDouble", f64, [f64(-3), f64(0.5)]),
    ("LogNormal", f32, [f32(0), f32(1)]),
    ("LogNormalDouble", f64, [f64(1), f64(0.25)]),
    ("Poisson", np.uint32, [f64(4.5)]),
]


class Reference:
    """A host generator of NVIDIA's own library."""

    def __init__(self, kind, **settings):
        self.library = ctypes.CDLL(str(libraries.nvidia_library(find_nvcc(), "curand")))
        self.generator = c_void_p()
        assert self.library.curandCreateGeneratorHost(byref(self.generator), kind) == 0
        for name, value in settings.items():
            assert getattr(self.library, f"curandSet{name}")(self.generator, c_size_t(value)) == 0

    def generate(self, name, dtype, n, *parameters):
        out, function = np.zeros(n, dtype), getattr(self.library, f"curandGenerate{name}")
        values = (np.ctypeslib.as_ctypes_type(x.dtype)(x) for x in parameters)
        assert function(self.generator, c_void_p(out.ctypes.data), c_size_t(n), *values) == 0
        return out


def seeded(seed, **more):
    return {"PseudoRandomGeneratorSeed": seed, **more}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (XORWOW, {}),
        (XORWOW, seeded(2**40 + 1, GeneratorOffset=12345, GeneratorOrdering=SEEDED)),
        (MTGP32, seeded(7)),
        (PHILOX, seeded(1234, GeneratorOffset=3, GeneratorOrdering=LEGACY)),
        (SOBOL32, {"QuasiRandomGeneratorDimensions": 3, "GeneratorOffset": 10}),
        (SCRAMBLED_SOBOL64, {"QuasiRandomGeneratorDimensions": 2}),
        pytest.param(MRG32K3A, seeded(99), marks=pytest.mark.slow),
        pytest.param(MT19937, seeded(5), marks=pytest.mark.slow),
    ],
)
def test_the_host_api(curand, kind, settings):
    """One generator serves every call, so each must also leave the right state behind."""
    reference, generator = Reference(kind, **settings), curand.create("CreateGenerator", kind)
    for name, value in settings.items():
        curand(f"Set{name}", generator, value)
    bits = ("LongLong", np.uint64, []) if kind == SCRAMBLED_SOBOL64 else ("", np.uint32, [])
    for name, dtype, parameters in [bits, *DISTRIBUTIONS]:
        for n in 6, 10_002:
            curand(
                f"Generate{name}", generator, out := np.zeros(n, dtype), n, *map(Value, parameters)
            )
            assert out.tobytes() == reference.generate(name, dtype, n, *parameters).tobytes()
    curand("DestroyGenerator", generator)


def test_host_generators_and_the_dynamic_ordering(curand):
    expected = Reference(XORWOW).generate("Uniform", f32, 5).tolist()
    on_host, on_device = (curand.create(f"CreateGenerator{s}", XORWOW) for s in ("Host", ""))
    assert curand.status("SetGeneratorOrdering", on_host, DYNAMIC) == OUT_OF_RANGE
    curand("SetGeneratorOrdering", on_device, DYNAMIC)
    curand("GenerateUniform", on_host, Host(first := np.zeros(5, f32)), 5)
    curand("GenerateUniform", on_device, second := np.zeros(5, f32), 5)
    assert first.tolist() == second.tolist() == expected
    assert curand.status("GenerateUniform", on_host, first, 5) == LAUNCH_FAILURE


def test_statuses(curand):
    generator, out = curand.create("CreateGenerator", XORWOW), np.zeros(4, f32)
    cases = [
        (LAUNCH_FAILURE, "GenerateUniform", out, 5),
        (LAUNCH_FAILURE, "GenerateUniformDouble", out, 4),
        (LAUNCH_FAILURE, "GenerateUniform", out, 2**62 + 1),
        (LAUNCH_FAILURE, "GenerateUniform", Host(out), 4),
        (NOT_MULTIPLE, "GenerateNormal", out, 3, Value(f32(0)), Value(f32(1))),
        (TYPE_ERROR, "GenerateLongLong", out, 2),
        (TYPE_ERROR, "SetQuasiRandomGeneratorDimensions", 2),
        (OUT_OF_RANGE, "GeneratePoisson", out, 4, Value(f64(-1))),
        (0, "GenerateUniform", None, 0),
        (0, "DestroyGenerator"),
        (NOT_INITIALIZED, "GenerateUniform", out, 4),
    ]
    for status, name, *arguments in cases:
        assert curand.status(name, generator, *arguments) == status, name
    assert not out.any()


def test_the_device_api(device):
    """cuRAND's manual says which subsequence gives each result of the host API's legacy ordering.

    XORWOW's result n is from subsequence n mod 4096. Philox has 65,536
    subsequences, which give four results in turn. Sobol's dimensions come one after another.
    """
    source = """#include <curand_kernel.h>
    __global__ void draw(unsigned* xorwow, float* uniform, unsigned* philox, unsigned* sobol, unsigned* vectors) {
      int i = threadIdx.x, sequence = 65 * i;
      curandState a;
      curand_init(1234, sequence, 0, &a);
      xorwow[i] = curand(&a);
      uniform[i] = curand_uniform(&a);
      curandStatePhilox4_32_10_t b;
      curand_init(1234, sequence, 0, &b);
      ((uint4*)philox)[i] = curand4(&b);
      curandStateSobol32 c;
      curand_init(vectors + 32 * (i / 32), i % 32, &c);
      sobol[i] = curand(&c);
    }"""
    xorwow, philox, sobol = (
        np.zeros(64, np.uint32),
        np.zeros((64, 4), np.uint32),
        np.zeros(64, np.uint32),
    )
    quasi, table = (
        Reference(SOBOL32, QuasiRandomGeneratorDimensions=2),
        ctypes.POINTER(ctypes.c_uint32)(),
    )
    assert quasi.library.curandGetDirectionVectors32(byref(table), 101) == 0
    uniform, vectors = np.zeros(64, f32), np.array(table[:64], np.uint32)
    nbcuda.compile(source, device=device)["draw"][1, 64](xorwow, uniform, philox, sobol, vectors)

    def first(kind, name, dtype, n):
        return Reference(kind, **seeded(1234, GeneratorOrdering=LEGACY)).generate(name, dtype, n)

    assert xorwow.tolist() == first(XORWOW, "", np.uint32, 4096)[::65].tolist()
    assert uniform.tolist() == first(XORWOW, "Uniform", f32, 8192)[4096::65].tolist()
    assert philox.tolist() == first(PHILOX, "", np.uint32, 4 * 4096).reshape(-1, 4)[::65].tolist()
    assert sobol.tolist() == quasi.generate("", np.uint32, 64).tolist()
