"""Kernels as PyTorch operators. `make test-torch` runs these."""

import re

import pytest

import nbcuda
from nbcuda import KernelFault, LaunchError
from tests.support import ROOT, run_python

torch = pytest.importorskip("torch")

SOURCE = """
template <class T> __device__ T warp_sum(T value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}
template <class T>
__global__ void norm(const T* x, const T* w, const T* b, T* y, T* mean, T* rstd, int width, T eps) {
  x += blockIdx.x * width, y += blockIdx.x * width;
  T sum = 0, squares = 0;
  for (int i = threadIdx.x; i < width; i += 32) sum += x[i];
  T m = warp_sum(sum) / width;
  for (int i = threadIdx.x; i < width; i += 32) squares += (x[i] - m) * (x[i] - m);
  T r = 1 / sqrt(warp_sum(squares) / width + eps);
  for (int i = threadIdx.x; i < width; i += 32) y[i] = (x[i] - m) * r * w[i] + b[i];
  if (threadIdx.x == 0) mean[blockIdx.x] = m, rstd[blockIdx.x] = r;
}
template <class T>
__global__ void norm_back(T* grad_y, T* x, T* w, T* mean, T* rstd, T* grad_x, T* grad_w, T* grad_b, int width) {
  int row = blockIdx.x * width;
  T m = mean[blockIdx.x], r = rstd[blockIdx.x], plain = 0, weighted = 0;
  for (int i = threadIdx.x; i < width; i += 32) {
    T g = grad_y[row + i], h = (x[row + i] - m) * r;
    plain += g * w[i], weighted += g * w[i] * h;
    atomicAdd(&grad_w[i], g * h), atomicAdd(&grad_b[i], g);
  }
  plain = warp_sum(plain) / width, weighted = warp_sum(weighted) / width;
  for (int i = threadIdx.x; i < width; i += 32)
    grad_x[row + i] = r * (grad_y[row + i] * w[i] - plain - (x[row + i] - m) * r * weighted);
}
template __global__ void norm(const double*, const double*, const double*, double*, double*, double*, int, double);
template __global__ void norm_back(double*, double*, double*, double*, double*, double*, double*, double*, int);
__constant__ float shift;
__global__ void axpy(float a, float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i] + shift;
}
__global__ void scale(const float* in, float* out, float lambda) { out[threadIdx.x] = lambda * in[threadIdx.x]; }
__global__ void scale_back(const float* grad_out, float* grad_in, float lambda) {
  grad_in[threadIdx.x] = lambda * grad_out[threadIdx.x];
}
__global__ void misalignment(float* in) { in[0] = (size_t)in % 16; }
__global__ void fill(const float* x, float* y, int2 at) { y[at.y] = *x; }
"""


@pytest.fixture(scope="module")
def module():
    return nbcuda.compile(SOURCE)


@pytest.fixture(scope="module")
def layer_norm(module):
    return make_layer_norm(module)


def make_layer_norm(module):
    shared = {
        "launch": lambda kernel, mean: kernel[mean.numel(), 32],
        "derived": {"width": lambda x: x.shape[-1]},
    }
    sums = dict.fromkeys(["grad_w", "grad_b"], lambda w: torch.zeros_like(w))
    gradients = {"grad_x": lambda x: torch.empty_like(x), **sums}
    backward = module["norm_back<double>"].to_torch("tests::back", outputs=gradients, **shared)
    rows = dict.fromkeys(["mean", "rstd"], lambda x: x.new_empty(x.shape[:-1]))
    outputs = {"y": lambda x: torch.empty_like(x), **rows}
    forward = module["norm<double>"]
    return forward.to_torch("tests::norm", outputs=outputs, backward=backward, **shared)


def axpy(module, name, **options):
    defaults = {"outputs": {}, "launch": lambda kernel, n: kernel.over(n)}
    options = defaults | {"derived": {"n": lambda x: x.numel()}} | options
    return module["axpy"].to_torch(name, **options)


def inputs(*shape):
    torch.manual_seed(0)
    sizes = shape, shape[-1:], shape[-1:]
    return [torch.randn(size, dtype=torch.float64, requires_grad=True) for size in sizes]


def test_a_layer_norm_is_a_sound_operator(layer_norm):
    x, w, b = inputs(3, 37)
    across = inputs(37, 3)[0].detach().T.requires_grad_()
    for first in x, across:
        torch.library.opcheck(layer_norm, (first, w, b, 1e-5))
    assert torch.autograd.gradcheck(lambda *t: layer_norm(*t, 1e-5)[0], (x, w, b), nondet_tol=1e-12)
    _, mean, _ = torch.ops.tests.norm(x, w, b, eps=1e-5)
    assert not mean.requires_grad


def test_a_compiled_layer_norm_matches_pytorchs(layer_norm):
    @torch.compile(fullgraph=True, dynamic=True)
    def ours(x, w, b):
        return layer_norm(2 * x, w, b, 1e-5)[0].sin().sum()

    for shape in (2, 5, 70), (3, 4, 33):
        x, w, b = tensors = inputs(*shape)
        theirs = torch.nn.functional.layer_norm(2 * x, shape[-1:], w, b, 1e-5).sin().sum()
        torch.testing.assert_close(loss := ours(x, w, b), theirs)
        gradients = [torch.autograd.grad(total, tensors) for total in (loss, theirs)]
        torch.testing.assert_close(*gradients)


def test_an_operator_says_which_inputs_it_changes(module):
    operator = axpy(module, "in_place")
    assert "Tensor x, Tensor(a0!) y" in str(torch.ops.nbcuda.in_place.default._schema)
    x, y = torch.arange(6.0), torch.ones(6, 2)
    torch.library.opcheck(operator, (2.0, x, y[:, 0]))
    operator(2.0, x, y[:, 1])
    assert y.T.tolist() == [[1] * 6, [1, 3, 5, 7, 9, 11]]
    assert operator(2.0, x[:0], x[:0]) is None
    with pytest.raises(LaunchError, match="changes its input `y`"):
        axpy(module, "in_place", backward=lambda: {})


def test_parameters_may_be_named_like_pythons_keywords(module):
    options = {"launch": lambda kernel: kernel[1, 3]}
    gradients = {"grad_in": lambda grad_out: torch.empty_like(grad_out)}
    backward = module["scale_back"].to_torch("scale_back", outputs=gradients, **options)
    outputs = {"out": lambda in_: torch.empty_like(in_)}
    scale = module["scale"].to_torch("scale", outputs=outputs, backward=backward, **options)
    x = torch.arange(3.0, requires_grad=True)
    torch.library.opcheck(scale, (x, 2.0))
    (result := scale(in_=x, lambda_=2.0)).sum().backward()
    assert (result.tolist(), x.grad.tolist()) == ([0, 2, 4], [2, 2, 2])


def test_a_misaligned_view_is_copied_there_and_back(module):
    seen = []

    def launch(kernel, in_):
        seen.append(in_.data_ptr() % 16)
        return kernel[1, 1]

    x = torch.ones(4)
    module["misalignment"].to_torch("misalignment", outputs={}, launch=launch)(x[1:])
    assert (seen, x.tolist()) == ([0], [1, 0, 1, 1])


def test_a_function_serves_as_backward(module):
    outputs = {"y": lambda y: y.clone()}
    operator = axpy(module, "pure", outputs=outputs, backward=lambda a, grad_y: {"x": a * grad_y})
    x, y = torch.arange(4.0, requires_grad=True), torch.ones(4)
    (result := operator(3.0, x, y)).sum().backward()
    assert (result.tolist(), x.grad.tolist(), y.tolist()) == ([1, 4, 7, 10], [3] * 4, [1] * 4)
    with pytest.raises(LaunchError, match="`y` requires a gradient"):
        operator(3.0, x, y.requires_grad_()).sum().backward()


def test_cpu_tensors_run_on_the_engine_with_the_modules_variables(device):
    module = nbcuda.compile(SOURCE, device=device)
    operator = axpy(module, "shifted")
    for shift in 5, 0, 2:
        module.set("shift", shift)
        operator(1.0, torch.ones(3), y := torch.zeros(3))
        assert y.tolist() == [1 + shift] * 3
    with pytest.raises(KernelFault, match=r"y\[2\]"):
        operator(1.0, torch.ones(3), torch.zeros(2))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")
@pytest.mark.hardware
@pytest.mark.gpu
def test_cuda_tensors_run_on_the_gpu(layer_norm):
    tensors = [tensor.detach().cuda().requires_grad_() for tensor in inputs(3, 37)]
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        torch.library.opcheck(layer_norm, (*tensors, 1e-5))
        theirs = torch.nn.functional.layer_norm(tensors[0], [37], *tensors[1:], 1e-5)
        torch.testing.assert_close(layer_norm(*tensors, 1e-5)[0], theirs)


@pytest.mark.stand_in
def test_cuda_tensors_run_on_the_stand_in_driver():
    """On nbcuda's runtime library, PyTorch can allocate and copy, though it can launch nothing."""
    ran = run_python("""if True:
        import ctypes, os
        from tests.driver.installing import install
        install()
        from nbcuda.cuda.cudart.build import library
        from nbcuda.devices import get_device
        ctypes.CDLL(str(library(get_device("gpu").nvcc)), ctypes.RTLD_GLOBAL | os.RTLD_LAZY)
        from tests.kernels.test_torch import *
        layer_norm = make_layer_norm(nbcuda.compile(SOURCE, device="cpu"))
        x, w, b = here = inputs(3, 37)
        theirs = torch.nn.functional.layer_norm(x, [37], w, b, 1e-5)
        seed = torch.randn_like(theirs)
        with torch.cuda.stream(torch.cuda.Stream()):
            there = [tensor.detach().cuda().requires_grad_() for tensor in here]
            ours = layer_norm(*there, 1e-5)[0]
            found = [t.detach().cpu() for t in (ours, *torch.autograd.grad(ours, there, seed.cuda()))]
        assert ours.is_cuda
        torch.testing.assert_close(found, [theirs, *torch.autograd.grad(theirs, here, seed)])
    """)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ({"outputs": ["y"]}, "give a function for each"),
        ({"outputs": {"z": len}}, "outputs= names `z`, but it can name x, y"),
        ({"outputs": {"y": torch.empty_like}}, "parameters name what it needs"),
        ({"outputs": {"y": lambda q: q}}, "the output `y` names `q`"),
        ({"outputs": {"y": lambda x: x}}, "shares an input's memory"),
        ({"outputs": {"y": lambda x: x.shape}}, "must be a tensor"),
        ({"outputs": {"y": lambda x: x.to("meta")}}, "`y` is on meta"),
        ({"outputs": {"y": lambda x: x.double()}}, "needs an array of float32"),
        ({"launch": lambda n: (1, n)}, "launch= must give one"),
        ({"backward": lambda x: {}}, "must ask for grad_y"),
    ],
)
def test_mistakes(module, options, message):
    options = {"outputs": {"y": lambda x: torch.zeros_like(x)}} | options
    with pytest.raises(LaunchError, match=message):
        axpy(module, "mistaken", **options)(1.0, torch.ones(3))


def test_a_struct_must_be_derived(module):
    options = {"outputs": {"y": lambda x: x.new_zeros(3)}, "launch": lambda kernel: kernel[1, 1]}
    with pytest.raises(LaunchError, match="`at` has the type int2; give it in derived="):
        module["fill"].to_torch("fill", **options)
    with pytest.raises(LaunchError, match="an operator's name is like"):
        module["fill"].to_torch("my fill", **options)
    operator = module["fill"].to_torch("fill", derived={"at": (0, 2)}, **options)
    assert operator(torch.ones(1)).tolist() == [0, 0, 1]


def test_the_example_in_the_docs():
    page = (ROOT / "docs/topics/export.md").read_text()
    source, example = re.search(r"%%cuda\n(.*?)```\n```py\n(.*?)```", page, re.DOTALL).groups()
    module = nbcuda.compile(source)
    exec(example, {name: module[name] for name in module})
