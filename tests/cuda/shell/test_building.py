"""Building in the shell, as a course's makefile or CMake project does."""

import os
import re
import shutil
import subprocess

import pytest

from nbcuda.cuda import records
from nbcuda.cuda.fatbin import ptx_in
from nbcuda.cuda.shell.environment import environment
from nbcuda.toolchain import find_nvcc

pytestmark = pytest.mark.end_to_end
SQUARE = "__device__ int square(int x) { return x * x; }\n"
SUM = """extern __device__ int square(int);
__global__ void add_squares(int* total) {
    atomicAdd(total, square(threadIdx.x));
}
void launch(int* total) { add_squares<<<1, 10>>>(total); }
"""
MAIN = """#include <cstdio>
#include <cuda_runtime.h>
void launch(int*);
int main(int argc, char**) {
    int *total, result = -1;
    cudaMalloc(&total, 4);
    cudaMemset(total, 0, 4);
    launch(total + (argc > 1));
    cudaMemcpy(&result, total, 4, cudaMemcpyDeviceToHost);
    printf("%d\\n", result);
}
"""
TOTAL = f"{sum(n * n for n in range(10))}\n"


@pytest.fixture
def sh(tmp_path):
    """Runs a line of shell in a folder that has the three sources."""
    for name, text in {"square.cu": SQUARE, "sum.cu": SUM, "main.cpp": MAIN}.items():
        (tmp_path / name).write_text(text)

    def run(line, status=0, **variables):
        variables = os.environ | environment() | variables
        options = {"cwd": tmp_path, "env": variables, "capture_output": True, "text": True}
        result = subprocess.run(line, shell=True, timeout=600, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


def test_a_makefile_that_names_another_toolkit_and_links_with_gxx(sh, tmp_path):
    (other := tmp_path / "other toolkit").mkdir()
    (other / "libcudart.so").symlink_to(find_nvcc().runtime)
    (other / "crt").mkdir()
    for name in ("crt/host_runtime.h", "cuda_runtime.h"):
        (other / name).write_text("#error another release's header")
    (tmp_path / "csv.py").write_text("raise SystemExit('a module of the student')")
    (tmp_path / "Makefile").write_text("""
FLAGS = -gencode arch=compute_60,code=sm_60 -gencode arch=compute_90,code=sm_90 -I"other toolkit"
app: main.o device.o libkernels.a
\tg++ $^ -L"other toolkit" -L/no/such/cuda/lib64 -lcudart -lcufft -lculibos -o $@
main.o: main.cpp
\tg++ -I/no/such/cuda/include -c $<
libkernels.a: sum.o square.o
\tnvcc -lib $^ -o $@
device.o: sum.o square.o
\t$(CUDA_HOME)/bin/nvcc $(FLAGS) -dlink $^ -o $@
%.o: %.cu
\tnvcc $(FLAGS) -Xfatbin -compress-all -dc $<
""")
    assert "for sm_60, use sm_75" in sh("make").stderr
    assert sh("./app").stdout == TOTAL
    # The program ignores the error, and needs none of the shell's variables.
    fault = subprocess.run([tmp_path / "app", "overrun"], capture_output=True, text=True)
    assert fault.returncode == 1
    assert "sum.cu, line 3" in fault.stderr
    assert "atomicAdd(total, square(threadIdx.x));" in fault.stderr


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_with_its_static_runtime_and_the_driver(sh, tmp_path):
    (tmp_path / "count.cpp").write_text("""#include <cuda.h>
int main() { int count = 0; cuInit(0); cuDeviceGetCount(&count); return 40 + count; }""")
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.18)
set(CMAKE_CUDA_ARCHITECTURES 52 80-real 90)
project(sums CXX CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(app main.cpp sum.cu square.cu)
set_target_properties(app PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
add_executable(count count.cpp)
target_link_libraries(count CUDA::cuda_driver)
""")
    sh("cmake -S . -B build && cmake --build build")
    assert sh("build/app").stdout == TOTAL
    sh("build/count", status=41)


def test_run_with_arguments_from_an_options_file(sh, tmp_path):
    (tmp_path / "a b.c").write_text("""#include <cstdio>
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 0
#endif
__global__ void k(char letter) { printf("%c %s %d\\n", letter, WORDS, __CUDA_ARCH__); }
int main(int argc, char** v) { k<<<1, 1>>>(*v[2]); cudaDeviceSynchronize(); return argc; }""")
    (tmp_path / "flags").write_text("""-x cu -DWORDS='"two words"' "a b.c" -arch sm_86""")
    assert sh("nvcc --options-file flags -run --run-args x,y", status=3).stdout == (
        "y two words 860\n"
    )


def test_a_cubin_holds_recorded_ptx_and_nothing_is_printed(sh, tmp_path):
    result = sh("nvcc --cubin -arch sm_75 -rdc=true -DN=1 -I. sum.cu")
    assert result.stdout + result.stderr == ""
    (ptx,) = ptx_in((tmp_path / "sum.cubin").read_bytes())
    assert "add_squares" in ptx.text and ".loc" in ptx.text
    record = records.find(ptx)
    assert record.text == SUM
    assert {"-DN=1", "-rdc=true"} <= set(record.flags)
    assert not {"sum.cu", "-fatbin", "-o"} & set(record.flags)


def test_a_program_for_hopper_sees_an_h100(sh, tmp_path):
    (tmp_path / "hopper.cu").write_text("""#include <cuda.h>
    #include <cstdio>
    __global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }
    int main() {
      char name[99];
      k<<<1, 128>>>(), cuDeviceGetName(name, 99, 0), puts(name);
      return cudaDeviceSynchronize();
    }""")
    assert "try -arch=sm_90a" in sh("nvcc -cubin hopper.cu", status=255).stderr
    assert "H100" in sh("nvcc -arch=sm_90a hopper.cu -lcuda && ./a.out").stdout


@pytest.mark.parametrize(
    ("flags", "gpu", "arch"),
    [
        ("", "T4", 75),
        ("-arch=native", "A100", 80),
        ("--gpu-architecture all", "H100", "90a"),
        ("-arch=sm_90a", "T4", "90a"),
        ("-arch=sm_90", "H100", 90),
        ("-arch=sm_120a", "T4", 90),
        ("-arch compute_50 -code sm_52,sm_86", "A100", 75),
        ("-gencode=arch=compute_{75,80,86}\\,code=sm_86", "A100", 80),
        ("--generate-code=arch=compute_{90,86}\\,code=lto_90 -dlto -dc", "T4", 86),
    ],
)
def test_one_architecture_is_built(sh, flags, gpu, arch):
    plan = sh(f"bash -c 'nvcc --dryrun {flags} sum.cu'", NBCUDA_GPU=gpu).stderr
    assert re.findall(r"kind=ptx,sm=(\w+)", plan) == [str(arch)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-arch=sm_77 sum.cu", "sm_77"),
        ("missing.cu", "missing.cu"),
        ("sum.cu -o", "-o needs a value"),
        ("-c -run sum.cu", "needs a whole program"),
        ("-optf missing", "cannot read nvcc's options in missing"),
    ],
)
def test_a_mistake_fails_with_a_message(sh, arguments, message):
    said = sh(f"nvcc {arguments}", status=1).stderr
    assert message in said and "Traceback" not in said


def test_each_of_several_sources_gets_its_cubin(sh, tmp_path):
    sh("mkdir out && nvcc -cubin -rdc=true -odir out sum.cu square.cu")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "square.cubin",
        "sum.cubin",
    ]


def test_the_version_is_nvidias_with_a_line_more(sh):
    real = subprocess.run([find_nvcc().path, "--version"], capture_output=True, text=True).stdout
    assert sh("nvcc --version").stdout.removeprefix(real).startswith("nbcuda ")


def test_a_call_to_a_library_that_needs_a_gpu_does_not_link(sh, tmp_path):
    (tmp_path / "plan.c").write_text("int cufftPlan1d() { return 0; }")
    (tmp_path / "use.c").write_text("int cufftPlan1d(); int main() { return cufftPlan1d(); }")
    said = sh("gcc -shared plan.c -o libcufft.so && gcc use.c -L. -lcufft", status=1).stderr
    assert "cufftPlan1d" in said and "left out -lcufft, whose functions need a GPU" in said


@pytest.mark.slow
def test_old_thrust_code_builds(sh, tmp_path):
    (tmp_path / "old.cu").write_text("""#include <thrust/iterator/counting_iterator.h>
struct add : thrust::binary_function<int, int, int> { result_type operator()(int a, int b) { return a + b; } };
int main() { return add()(thrust::get<1>(thrust::make_tuple(1, 2)), thrust::make_pair(3, 4).first); }""")
    said = sh("nvcc -run old.cu", status=5).stderr
    assert said.count("warning[old-code]") == 1 and "#include <thrust/tuple.h>" in said


def test_a_link_without_cuda_is_left_alone(sh):
    sh("echo 'int main() {}' | g++ -xc++ - -o libcudart.so")
    assert "RPATH" not in sh("readelf -d libcudart.so").stdout


@pytest.mark.slow
def test_a_shared_library_and_nvidias_nvcc_by_its_path(sh):
    sh("nvcc -shared -Xcompiler -fPIC -rdc=true sum.cu square.cu -o libsums.so")
    assert sh("nvcc main.cpp -L. -lsums && LD_LIBRARY_PATH=. ./a.out").stdout == TOTAL
    real = find_nvcc().path
    assert sh(f"{real} -rdc=true main.cpp sum.cu square.cu -o app && ./app").stdout == TOTAL


@pytest.mark.slow
def test_a_cache_whose_path_has_a_space(sh, tmp_path, monkeypatch):
    monkeypatch.setenv("NBCUDA_CACHE", str(tmp_path / "my cache"))
    assert sh("nvcc -rdc=true main.cpp sum.cu square.cu && ./a.out").stdout == TOTAL


def test_old_calls_in_a_file_that_gcc_compiles_itself(sh, tmp_path):
    (tmp_path / "old.c").write_text("""#include <stdio.h>
    #include <cuda_runtime.h>
    void show(struct cudaDeviceProp p) {
        printf("%d %d %d ", cudaThreadSynchronize(), p.clockRate, p.deviceOverlap);
        printf("%d %d", p.computeMode, p.singleToDoublePrecisionPerfRatio);
    }""")
    (tmp_path / "new.cpp").write_text("""#include <cuda_runtime.h>
    extern "C" void show(cudaDeviceProp);
    int main() { cudaDeviceProp p; int unused; cudaGetDeviceProperties(&p, 0); show(p); }""")
    result = sh("gcc -c old.c && g++ -Wall new.cpp old.o -lcudart && ./a.out")
    assert result.stdout == "0 1590000 1 0 32"  # These are a T4's figures.
    assert result.stderr.count("warning[old-code]") == result.stderr.count("-Wunused-var") == 1
    assert "error" not in result.stderr
    assert "not declared" in sh("echo 'int x = y;' > bad.cpp; g++ -c bad.cpp", status=1).stderr
