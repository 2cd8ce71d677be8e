"""The runtime library, against the behaviour that NVIDIA documents for it.

One program holds all the cases, and its argument chooses which to run.
"""

import pytest

import nbcuda

PRELUDE = r"""#include <cooperative_groups.h>
#include <cstdio>
#include <string>
#include <thread>
#define SHOW(...) printf("%s ", cudaGetErrorName(__VA_ARGS__) + 4)
#define SAY(...) printf("%g ", double(__VA_ARGS__))
__device__ int counter = 5;
__constant__ int weights[3] = {1, 2, 3};
__managed__ int tally = 40;
__global__ void add(int* x, int n) { x[threadIdx.x] += n; }
__global__ void use_symbols() { counter += weights[2]; tally += 2; }
__global__ void greet() { printf("device "); }
__global__ void across(int* x) { x[blockIdx.x] = 7; cooperative_groups::this_grid().sync(); if (!blockIdx.x && !threadIdx.x) x[0] += x[3]; }
__global__ void __launch_bounds__(64) roomy(int* x) { extern __shared__ int s[]; s[*x] = 1; __syncthreads(); *x = s[0]; }
__global__ void heap(int* x) { void* p = malloc(20 << 20); *x = p != 0; free(p); }
__global__ void sample(cudaTextureObject_t t, float x, float y, float* out) { *out = tex2D<float>(t, x, y); }
__global__ void fetch(cudaTextureObject_t t, int i, int* out) { *out = tex1Dfetch<int>(t, i); }
__global__ void paint(cudaSurfaceObject_t s, int x) { surf2Dwrite(9.0f, s, 4 * x, 1); }
float filtered(cudaArray_t array, cudaTextureDesc how, float x, float y) {
  cudaResourceDesc resource = {cudaResourceTypeArray, {{array}}};
  cudaTextureObject_t t; float* out; cudaMallocManaged(&out, 4);
  cudaCreateTextureObject(&t, &resource, &how, 0);
  sample<<<1, 1>>>(t, x, y, out); cudaDeviceSynchronize();
  return *out;
}
"""
SETUP = (
    "int *d, h[4] = {1, 2, 3, 4}; cudaMalloc(&d, 16); cudaMemcpy(d, h, 16, cudaMemcpyHostToDevice);"
)
BACK = "cudaMemcpy(h, d, 16, cudaMemcpyDeviceToHost);"
ARRAY = """float image[2][2] = {{0, 4}, {8, 20}}; cudaArray_t a; auto format = cudaCreateChannelDesc<float>();
    cudaMallocArray(&a, &format, 2, 2); cudaMemcpy2DToArray(a, 0, 0, image, 8, 8, 2, cudaMemcpyHostToDevice);"""
CASES = {
    "copies": (
        f"add<<<1, 4>>>(d, 10); cudaMemset(d, 0, 4); cudaMemcpy(d + 1, d + 3, 4, cudaMemcpyDefault); {BACK} for (int x : h) SAY(x);",
        "0 14 13 14",
    ),
    "pitched": (
        "char* p; size_t pitch; cudaMallocPitch(&p, &pitch, 8, 2); SAY(pitch); cudaMemcpy2D(p, pitch, h, 8, 8, 2, cudaMemcpyHostToDevice);"
        "add<<<1, 1>>>((int*)(p + pitch), 5); cudaMemcpy2D(h, 8, p, pitch, 8, 2, cudaMemcpyDeviceToHost); SAY(h[2]);"
        "SHOW(cudaMemcpy2D(h, 4, p, pitch, 8, 2, cudaMemcpyDeviceToHost));",
        "512 8 ErrorInvalidPitchValue",
    ),
    "reachable": (
        "int *m, *p, *r; cudaMallocManaged(&m, 4); cudaMallocHost(&p, 4); *m = 1, *p = 2; cudaHostRegister(h, 16, 0); cudaHostGetDevicePointer(&r, h, 0);"
        "for (int* x : {m, p, r + 3}) add<<<1, 1>>>(x, 10); cudaDeviceSynchronize(); SAY(*m), SAY(*p), SAY(h[3]);"
        "cudaPointerAttributes a; for (int* x : {(int*)&a, p, d, m}) cudaPointerGetAttributes(&a, x), SAY(a.type);"
        "SHOW(cudaMemPrefetchAsync(m, 4, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0)); SHOW(cudaFree(p)); SHOW(cudaFreeHost(p));",
        "11 12 14 0 1 2 3 Success ErrorInvalidValue Success",
    ),
    "symbols": (
        "cudaMemcpyToSymbol(weights, h + 3, 4, 8); use_symbols<<<1, 1>>>(); cudaMemcpyFromSymbol(h, counter, 4); SAY(*h), SAY(tally);"
        "SHOW(cudaMemcpyToSymbol(weights, h, 16)); SHOW(cudaMemcpyToSymbol(h, h, 4)); cudaMemcpyFromSymbol(h, tally, 4); SAY(*h);"
        "cudaDeviceReset(); cudaMemcpyFromSymbol(h, counter, 4); SAY(*h);",
        "9 42 ErrorInvalidValue ErrorInvalidSymbol 42 5",
    ),
    "errors clear": (
        "add<<<0, 1>>>(d, 1); SHOW(cudaDeviceSynchronize()); SHOW(cudaPeekAtLastError()); std::thread([] { SHOW(cudaGetLastError()); }).join();"
        "SHOW(cudaGetLastError()); SHOW(cudaGetLastError()); SHOW(cudaMalloc(&d, 1ull << 50)); SHOW(cudaFree(h)); SHOW(cudaSetDevice(1));",
        "Success ErrorInvalidConfiguration Success ErrorInvalidConfiguration Success ErrorMemoryAllocation ErrorInvalidValue ErrorInvalidDevice",
    ),
    "faults stick": (
        "add<<<1, 5>>>(d, 1); SHOW(cudaDeviceSynchronize()); SHOW(cudaGetLastError()); SHOW(cudaGetLastError()); SHOW(cudaMalloc(&d, 4));",
        " ".join(["ErrorIllegalAddress"] * 4),
    ),
    "streams": (
        "cudaStream_t s; cudaEvent_t a, b; float ms; cudaStreamCreate(&s); cudaEventCreate(&a); cudaEventCreate(&b); cudaEventRecord(a, s);"
        "SHOW(cudaEventElapsedTime(&ms, a, b)); int* p; cudaMallocAsync(&p, 4, s); cudaMemsetAsync(p, 0, 4, s); add<<<1, 1, 0, s>>>(p, 6);"
        "cudaMemcpyAsync(h, p, 4, cudaMemcpyDeviceToHost, s); cudaFreeAsync(p, s); cudaLaunchHostFunc(s, [](void* x) { SAY(*(int*)x); }, h);"
        "cudaEventRecord(b, s); cudaEventSynchronize(b); cudaEventElapsedTime(&ms, a, b); SAY(ms > 0); SHOW(cudaStreamDestroy(s));",
        "ErrorInvalidResourceHandle 6 1 Success",
    ),
    "printf": (
        'greet<<<1, 1>>>(); printf("host "); cudaDeviceSynchronize(); printf("end");',
        "host device end",
    ),
    "cooperative": (
        f"void* args[] = {{&d}}; SHOW(cudaLaunchCooperativeKernel((void*)across, 4, 32, args)); {BACK} SAY(*h);"
        "SHOW(cudaLaunchCooperativeKernel((void*)across, 99999, 32, args));",
        "Success 14 ErrorCooperativeLaunchTooLarge",
    ),
    "attributes": (
        "cudaFuncAttributes a; cudaFuncGetAttributes(&a, roomy); SAY(a.maxThreadsPerBlock), SAY(a.maxDynamicSharedSizeBytes);"
        "roomy<<<1, 1, 60000>>>(d); SHOW(cudaGetLastError()); cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);"
        "roomy<<<1, 1, 60000>>>(d); SHOW(cudaGetLastError()); int n, size; cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, roomy, 64, 60000); SAY(n);"
        "cudaOccupancyMaxPotentialBlockSize(&n, &size, add); SAY(n), SAY(size);",
        "64 49152 ErrorInvalidValue Success 2 216 1024",
    ),
    "heap": (
        f"cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20); heap<<<1, 1>>>(d + 1); {BACK} SAY(h[1]);",
        "1",
    ),
    "textures": (
        f"{ARRAY} cudaTextureDesc how = {{}}; SAY(filtered(a, how, 1.9, -3)); how.filterMode = cudaFilterModeLinear;"
        "SAY(filtered(a, how, 1, 1)), SAY(filtered(a, how, 0.75, 0.5)); how.addressMode[0] = cudaAddressModeBorder; SAY(filtered(a, how, 2, 0.5));"
        "how = {{cudaAddressModeWrap, cudaAddressModeMirror}}; how.normalizedCoords = 1; SAY(filtered(a, how, 1.25, 1.25));"
        "cudaResourceDesc r = {cudaResourceTypeLinear}; r.res.linear = {d, cudaCreateChannelDesc<int>(), 16}; cudaTextureObject_t t; how = {};"
        f"cudaCreateTextureObject(&t, &r, &how, 0); fetch<<<1, 1>>>(t, 3, d); fetch<<<1, 1>>>(t, 4, d + 1); {BACK} SAY(h[0]), SAY(h[1]);",
        "4 8 1 2 8 4 0",
    ),
    "surfaces": (
        f"{ARRAY} cudaResourceDesc r = {{cudaResourceTypeArray, {{{{a}}}}}}; cudaSurfaceObject_t s; cudaCreateSurfaceObject(&s, &r); paint<<<1, 1>>>(s, 1);"
        "SAY(filtered(a, {}, 1, 1)); paint<<<1, 1>>>(s, 2); SHOW(cudaDeviceSynchronize());",
        "9 ErrorIllegalAddress",
    ),
}
SOURCE = (
    PRELUDE
    + "int main(int, char** argv) {\n"
    + SETUP
    + "".join(
        f'\nif (argv[1] == std::string("{name}")) {{ {case[0]} }}' for name, case in CASES.items()
    )
    + "}"
)


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    result = nbcuda.run(SOURCE, args=[name])
    assert (result.stdout.strip(), result.returncode) == (CASES[name][1], 0), result.diagnostics


def test_a_chosen_gpu_and_a_stream_for_each_thread():
    source = r"""#include <cstdio>
    __global__ void k() { printf(" %d", __CUDA_ARCH__ + 0); }
    int main() {
      cudaDeviceProp p; int clock;
      cudaGetDeviceProperties(&p, 0); cudaDeviceGetAttribute(&clock, cudaDevAttrClockRate, 0);
      printf("%s: %d.%d %d %d", p.name, p.major, p.minor, p.multiProcessorCount, clock);
      k<<<1, 1>>>(); return cudaStreamSynchronize(0);
    }""".replace("__CUDA_ARCH__ + 0", "\n#ifdef __CUDA_ARCH__\n__CUDA_ARCH__\n#else\n0\n#endif\n")
    result = nbcuda.run(source, gpu="t4", flags="--default-stream per-thread")
    assert result.stdout == "NVIDIA T4 (emulated on the CPU by nbcuda): 7.5 40 1590000 750"


@pytest.mark.end_to_end
def test_thrust():
    source = r"""#include <thrust/device_vector.h>
    #include <thrust/scan.h>
    #include <thrust/sort.h>
    #include <vector>
    int main() {
      std::vector<int> h(100000);
      for (int i = 0; i < h.size(); i++) h[i] = i * 7919L % 100003;
      thrust::device_vector<int> d(h.begin(), h.end());
      thrust::sort(d.begin(), d.end());
      printf("%d %d ", int(d[5000]), thrust::reduce(d.begin(), d.begin() + 1000));
      thrust::inclusive_scan(d.begin(), d.end(), d.begin());
      printf("%d", int(d[60000]));
    }"""
    ordered = sorted(i * 7919 % 100003 for i in range(100_000))
    expected = f"{ordered[5000]} {sum(ordered[:1000])} {sum(ordered[:60001])}"
    result = nbcuda.run(source)
    assert result.stdout == expected, (result.stderr, result.diagnostics)
