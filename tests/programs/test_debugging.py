"""The debugger on a launch of a whole program."""

import numpy as np
import pytest

import nbcuda
from nbcuda.notebook.debugger.cursor import Cursor
from tests.tools.debugger.kernels import leaves, line_of

PROGRAM = r"""#include <cstdio>
#include <cstdlib>
struct Table { int** rows; };
__constant__ int offset;
__device__ int* spare;
__global__ void fill(int* v, int first) { v[threadIdx.x] = first + threadIdx.x; }
template <int N> __global__ void add(Table table, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int value = table.rows[1][i % 4] + spare[0] + offset;
  if (i < n) out[i] += N * value;  // add
}
__global__ void far(int* v) { v[100000] = 1; }
int main(int count, char** words) {
  int *data, *out, **rows, seven = 7;
  cudaMalloc(&data, 8 * sizeof(int));
  cudaMallocManaged(&out, 10 * sizeof(int));
  cudaMalloc(&rows, 2 * sizeof(int*));
  int* starts[] = {data, data + 4};
  cudaMemcpyAsync(rows, starts, sizeof starts, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(offset, &seven, sizeof seven);
  cudaMemcpyToSymbol(spare, &data, sizeof data);
  for (int i = 0; i < 10; i++) out[i] = 0;
  for (int round = 1; round <= 2; round++) {
    fill<<<1, 8>>>(data, 100 * round);
    add<2><<<3, 4>>>({rows}, out + 2, round == 2 ? atoi(words[1]) : 8);
  }
  far<<<1, 1>>>(data - 100000);
  cudaDeviceSynchronize();
  printf("%d\n", out[7]);
}"""
LINE = line_of(PROGRAM, "add")


@pytest.mark.parametrize(
    ("choice", "launch"), [(True, "fill[1, 8]"), (4, "add<2>[3, 4]"), ("fill:2", "fill[1, 8]")]
)
def test_a_launch_is_chosen_by_its_number_or_its_kernel(choice, launch):
    result = nbcuda.run(PROGRAM, args=[8], debug=choice)
    assert (result.stdout, result.diagnostics) == ("1248\n", ())
    assert repr(result.recording).endswith(launch)
    if launch.startswith("fill"):
        assert result.recording.history("first")[0][1] == (100 if choice is True else 200)


def test_the_launch_has_the_memory_that_it_had_in_the_program():
    recording = nbcuda.run(PROGRAM, args=[8], debug="add:2").recording
    assert recording.values("value", LINE).tolist() == [411, 412, 413, 414]
    origin = recording.why("out", 5)
    assert (origin.value, origin.value.dtype, origin.block, origin.line) == (
        1248,
        np.int32,
        (1, 0, 0),
        LINE,
    )
    assert [read.value for read in origin.reads] == [205, 200, 7, 424]
    assert {("offset", 0), ("out", 5)} < leaves(origin)


def test_by_default_it_opens_at_a_fault():
    result = nbcuda.run(PROGRAM, args=[9], debug=True)
    assert result.recording.fault.message == result.diagnostics[0].message
    cursor = Cursor(result.recording)
    assert (result.recording.block, cursor.thread, cursor.place.line) == ((2, 0, 0), 0, LINE)


def test_a_fault_that_only_the_recording_has_gets_a_note():
    (found,) = nbcuda.run(PROGRAM, args=[8], debug="far").diagnostics
    assert "a fault that the program's own launch did not have" in found.message


def test_a_kernel_that_launches_another_is_refused():
    source = """__global__ void child() {}
    __global__ void parent() { child<<<1, 1>>>(); }
    int main() { parent<<<1, 1>>>(); return cudaDeviceSynchronize(); }"""
    (found,) = nbcuda.run(source, flags="-rdc=true", debug=True).diagnostics
    assert "cannot follow a call into another file, or a launch from a kernel" in found.message


def test_a_launch_that_was_not_made_is_named():
    result = nbcuda.run(PROGRAM, args=[8], debug="add:3")
    assert result.recording is None
    (found,) = result.diagnostics
    made = "2 of fill, 2 of add<2>, 1 of far"
    assert found.message == f"the program made no launch 3 of add; its launches were {made}"
    with pytest.raises(nbcuda.LaunchError, match="chooses no launch"):
        nbcuda.run(PROGRAM, debug=-1)
