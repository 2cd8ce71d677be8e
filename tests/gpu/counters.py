"""The profiler's counts beside Nsight Compute's. Run as a module, it makes the launches."""

import csv
import shutil
import subprocess
import sys

import numpy as np

import nbcuda

SOURCE = """template <int STRIDE, int PADDING> __global__ void k(const float* in, float* out) {
  __shared__ float tile[32][32 + PADDING];
  int i = blockIdx.x * 1024 + threadIdx.y * 32 + threadIdx.x;
  tile[threadIdx.y][threadIdx.x] = in[i * STRIDE];
  __syncthreads();
  out[i * STRIDE] = tile[threadIdx.x][threadIdx.y];
}"""
INSTANCES = "k<1, 0>", "k<2, 1>", "k<3, 2>", "k<32, 4>"
EXACT = {
    "global_load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_requests": "smsp__inst_executed_op_shared_ld.sum",
    "shared_store_requests": "smsp__inst_executed_op_shared_st.sum",
}
# The hardware also counts the times that it lost the banks to other traffic.
CLOSE = {"shared_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum"}


def launches(device):
    module, arrays = nbcuda.compile(SOURCE, device=device), np.zeros((2, 1 << 19), np.float32)
    return [(module[name][16, (32, 32)], arrays) for name in INSTANCES]


def compare(options):
    what, metrics = "Counters, against ncu's", EXACT | CLOSE
    if not shutil.which("ncu"):
        yield what, "skipped: ncu is not on the PATH", None
        return
    command = ["ncu", "--csv", "--print-units", "base", "--metrics", ",".join(metrics.values())]
    command += [sys.executable, "-m", __name__]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    if "ERR_NVGPUCTRPERM" in output:
        yield what, "skipped: this user may not read the GPU's counters", None
        return
    rows = csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    measured = {(int(row["ID"]), row["Metric Name"]): row["Metric Value"] for row in rows}
    if not measured:
        yield what, " ".join(line for line in output.splitlines() if "ERROR" in line), False
        return
    wrong = []
    for number, (launch, arrays) in enumerate(launches("cpu")):
        counted = launch.profile(*arrays).metrics
        for name, theirs in metrics.items():
            value = float(measured[number, theirs].replace(",", ""))
            if abs(counted[name] - value) > 0.1 * value * (name in CLOSE):
                wrong.append(f"{launch.kernel.name} {name}: {counted[name]}, not {value:.0f}")
    count = len(INSTANCES) * len(metrics)
    yield what, "; ".join([f"{count - len(wrong)} of {count} agree", *wrong]), not wrong


if __name__ == "__main__":
    for launch, arrays in launches("gpu"):
        launch(*arrays)
