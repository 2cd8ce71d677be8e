"""The driver in a program that nbcuda did not start, against what cuda.h documents.

g++ builds one program that holds all the cases, and its arguments choose which to run.
"""

import os
import re
import signal
import subprocess
import sys

import pytest

from nbcuda.cuda.driver import build as driver
from nbcuda.toolchain import find_nvcc

HEAD = ".version 7.0\n.target sm_75\n.address_size 64\n"
# `add` adds its second argument and `bias` to each thread's element.
ADD = f"""{HEAD}.visible .global .align 4 .u32 bias = 100;
.visible .entry add(.param .u64 x, .param .u32 n) {{
  .reg .b32 %r<5>; .reg .b64 %a<3>;
  ld.param.u64 %a0, [x]; ld.param.u32 %r0, [n]; mov.u32 %r1, %tid.x;
  mul.wide.u32 %a1, %r1, 4; add.u64 %a0, %a0, %a1;
  ld.global.u32 %r2, [%a0]; ld.global.u32 %r3, [bias];
  add.u32 %r2, %r2, %r0; add.u32 %r2, %r2, %r3; st.global.u32 [%a0], %r2;
  ret;
}}
.visible .entry wide(.param .u64 x, .param .u64 n) {{
  .reg .b64 %a<2>;
  ld.param.u64 %a0, [x]; ld.param.u64 %a1, [n]; st.global.u64 [%a0], %a1;
  ret;
}}
.visible .entry indirect(.param .u64 x) {{
  .reg .b64 %a<2>;
  ld.param.u64 %a0, [x]; ld.global.u64 %a1, [%a0]; st.global.u32 [%a1+24], 1;
  ret;
}}
.visible .entry real(.param .u64 x, .param .f64 n) {{ ret; }}
.visible .entry endless(.param .u64 x) {{
  .reg .b64 %a<2>; .reg .b32 %r<2>;
  ld.param.u64 %a0, [x];
AGAIN:
  atom.global.add.u32 %r0, [%a0], 1;
  bra AGAIN;
}}
"""
SEVEN = f"{HEAD}.visible .func (.param .u32 r) seven() {{\n st.param.u32 [r], 7;\n ret;\n}}\n"
CALLER = f"""{HEAD}.extern .func (.param .u32 r) seven();
.visible .entry call_it(.param .u64 x) {{
  .reg .b32 %r<2>; .reg .b64 %a<2>; .param .u32 r;
  call.uni (r), seven, ();
  ld.param.u32 %r0, [r]; ld.param.u64 %a0, [x]; st.global.u32 [%a0], %r0;
  ret;
}}
"""
PRELUDE = rf"""#include <cuda.h>
#include <cstdio>
#include <cstring>
#include <string>
#include <thread>
#include <sys/wait.h>
#include <unistd.h>
char ADD[] = R"({ADD})", SEVEN[] = R"({SEVEN})", CALLER[] = R"({CALLER})";
void show(CUresult code) {{ const char* name; cuGetErrorName(code, &name); printf("%s ", name + (code ? 11 : 5)); }}
#define SAY(...) printf("%ld ", long(__VA_ARGS__))
CUcontext context; CUmodule module; CUfunction add; CUdeviceptr d; int h[4], n = 10;
void* args[] = {{&d, &n}};
CUresult launch(int threads, CUstream stream = 0) {{ return cuLaunchKernel(add, 1, 1, 1, threads, 1, 1, 0, stream, args, 0); }}
void back() {{ cuMemcpyDtoH(h, d, 16); }}
CUresult create(CUcontext* out) {{
  CUresult (*function)(CUcontext*, unsigned, CUdevice);
  cuGetProcAddress("cuCtxCreate", (void**)&function, 11000, 0, 0);
  return function(out, 0, 0);
}}
void set_up() {{
  cuInit(0); create(&context); cuModuleLoadData(&module, ADD); cuModuleGetFunction(&add, module, "add");
  for (int i = 0; i < 4; i++) h[i] = i + 1;
  cuMemAlloc(&d, 16); cuMemcpyHtoD(d, h, 16);
}}
"""
CASES = {
    "start": (
        "int count; show(cuDeviceGetCount(&count)); cuInit(0); cuDeviceGetCount(&count); SAY(count); show(cuMemAlloc(&d, 4));"
        "CUdevice device; show(cuDeviceGet(&device, 1)); cuDeviceGetAttribute(&count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0); SAY(count);",
        "NOT_INITIALIZED 1 INVALID_CONTEXT INVALID_DEVICE 40",
    ),
    "launch": (
        'set_up(); launch(4); CUdeviceptr bias; size_t size; cuModuleGetGlobal(&bias, &size, module, "bias"); SAY(size);'
        'cuMemsetD32(bias, 1000, 1); launch(1); back(); for (int x : h) SAY(x); show(launch(1025)); show(cuModuleGetFunction(&add, module, "sub"));',
        "4 1121 112 113 114 INVALID_VALUE NOT_FOUND",
    ),
    "packed": (
        "set_up(); struct { CUdeviceptr x; int n; } packed = {d, 5}; size_t size, offset; cuFuncGetParamInfo(add, 1, &offset, &size); size += offset;"
        "void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};"
        "SAY(size); show(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, 0, 0, extra)); size = 8; show(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, 0, 0, extra)); back(); SAY(*h);",
        "12 SUCCESS LAUNCH_OUT_OF_RESOURCES 106",
    ),
    "packed short": (
        "set_up(); struct { CUdeviceptr x; int n, beyond; } packed = {d, 5, 9}; size_t size = 12;"
        "void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};"
        "auto call = [&](const char* name) { cuModuleGetFunction(&add, module, name); show(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, 0, 0, extra)); };"
        'call("wide"); back(); SAY(h[0]); SAY(h[1]); call("real"); packed.n = -5; call("wide");',
        "SUCCESS 5 0 LAUNCH_OUT_OF_RESOURCES LAUNCH_OUT_OF_RESOURCES",
    ),
    "contexts": (
        "set_up(); CUcontext other, top; create(&other); show(launch(1)); cuPointerGetAttribute(&top, CU_POINTER_ATTRIBUTE_CONTEXT, d); SAY(top == context);"
        "cuCtxPopCurrent(&top); SAY(top == other); show(launch(1)); std::thread([] { show(cuCtxSynchronize()); }).join();"
        "cuCtxDestroy(context); show(cuCtxPushCurrent(context)); cuCtxSetCurrent(other); show(cuMemFree(d)); show(launch(1));"
        "unsigned flags; int is_active; cuDevicePrimaryCtxRetain(&top, 0); cuDevicePrimaryCtxGetState(0, &flags, &is_active); SAY(is_active);"
        "cuDevicePrimaryCtxRelease(0); cuDevicePrimaryCtxGetState(0, &flags, &is_active); SAY(is_active);",
        "INVALID_HANDLE 1 1 SUCCESS INVALID_CONTEXT INVALID_CONTEXT INVALID_VALUE INVALID_HANDLE 1 0",
    ),
    "copies": (
        "set_up(); cuMemsetD16(d + 8, 1, 2); back(); SAY(h[2]); show(cuMemsetD32(d + 2, 0, 1)); show(cuMemcpyHtoD(d + 4, h, 16));"
        "CUarray array; CUDA_ARRAY_DESCRIPTOR shape = {2, 2, CU_AD_FORMAT_SIGNED_INT32, 1}; cuArrayCreate(&array, &shape);"
        "CUDA_MEMCPY2D in = {}; in.srcMemoryType = CU_MEMORYTYPE_DEVICE, in.srcDevice = d, in.srcPitch = 8, in.srcXInBytes = 4;"
        "in.dstMemoryType = CU_MEMORYTYPE_ARRAY, in.dstArray = array, in.WidthInBytes = 4, in.Height = 2; show(cuMemcpy2D(&in));"
        "cuMemcpyAtoH(h, array, 0, 16); for (int x : h) SAY(x); in.srcPitch = 4; show(cuMemcpy2D(&in));",
        "65537 INVALID_VALUE INVALID_VALUE SUCCESS 2 0 4 0 INVALID_VALUE",
    ),
    "link": (
        "set_up(); CUlinkState link; cuLinkCreate(0, 0, 0, &link); for (char* ptx : {CALLER, SEVEN}) cuLinkAddData(link, CU_JIT_INPUT_PTX, ptx, strlen(ptx), 0, 0, 0, 0);"
        "void* image; cuLinkComplete(link, &image, 0); CUlibrary library; show(cuLibraryLoadData(&library, image, 0, 0, 0, 0, 0, 0)); cuLinkDestroy(link);"
        'CUkernel kernel; cuLibraryGetKernel(&kernel, library, "call_it"); add = CUfunction(kernel); launch(1); back(); SAY(*h); cuLibraryUnload(library); show(launch(1));',
        "SUCCESS 7 INVALID_HANDLE",
    ),
    "bad images": (
        "set_up(); char log[999] = {}; CUjit_option names[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES}; void* values[] = {log, (void*)sizeof log};"
        'std::string ptx = ADD; ptx.replace(ptx.find("mul.wide"), 3, "mux"); show(cuModuleLoadDataEx(&module, ptx.c_str(), 2, names, values)); SAY(strstr(log, "line 8") != 0);'
        r'show(cuModuleLoadData(&module, "hello")); show(cuModuleLoadData(&module, "\177ELF\2")); show(cuModuleLoad(&module, "no such file"));',
        "INVALID_PTX 1 INVALID_IMAGE NO_BINARY_FOR_GPU FILE_NOT_FOUND",
    ),
    "lookup": (
        'void* found; CUdriverProcAddressQueryResult status; cuGetProcAddress("cuMemAlloc", &found, CUDA_VERSION, 0, &status); SAY(found == cuMemAlloc);'
        'cuGetProcAddress("cuGetProcAddress", &found, 12000, 0, &status); SAY(found == cuGetProcAddress);'
        'cuGetProcAddress("cuMemAllocAsync", &found, 10000, 0, &status); SAY(!found), SAY(status); cuGetProcAddress("cuNothing", &found, CUDA_VERSION, 0, &status); SAY(status);'
        "CUuuid id = {}; const void* table; SAY(cuGetExportTable(&table, &id) != CUDA_SUCCESS);",
        "1 1 1 2 1 1",
    ),
    "virtual memory": (
        "set_up(); size_t page; CUmemAllocationProp kind = {}; kind.type = CU_MEM_ALLOCATION_TYPE_PINNED, kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;"
        "cuMemGetAllocationGranularity(&page, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM); CUmemGenericAllocationHandle piece; show(cuMemCreate(&piece, 100, &kind, 0));"
        "cuMemCreate(&piece, page, &kind, 0); CUdeviceptr first; cuMemAddressReserve(&first, 1ul << 36, 0, 0, 0); SAY(first % page); d = first + page;"
        "CUmemAccessDesc rights = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}; show(cuMemSetAccess(first, page, &rights, 1));"
        "cuMemMap(first, page, 0, piece, 0); cuMemMap(d, page, 0, piece, 0); show(cuMemMap(d, page, 0, piece, 0)); cuMemRelease(piece); cuMemSetAccess(first, 2 * page, &rights, 1);"
        "cuMemcpyHtoD(first, h, 16); launch(4); cuCtxSynchronize(); cuMemUnmap(d, page); d = first; back(); SAY(h[3]);"
        "show(cuMemAddressFree(first, 1ul << 36)); cuMemUnmap(first, page); show(cuMemAddressFree(first, 1ul << 36));",
        "INVALID_VALUE 0 INVALID_VALUE INVALID_VALUE 114 INVALID_VALUE SUCCESS",
    ),
    "two processes": (
        "int ends[2]; pipe(ends); CUipcMemHandle handle; if (!fork()) { read(ends[0], &handle, sizeof handle); set_up(); show(cuIpcCloseMemHandle(d));"
        "cuIpcOpenMemHandle(&d, handle, 1); launch(4); show(cuIpcCloseMemHandle(d)); show(cuIpcOpenMemHandle(&d, {}, 1)); return 0; }"
        "set_up(); cuIpcGetMemHandle(&handle, d); write(ends[1], &handle, sizeof handle); wait(0); launch(1); back(); SAY(h[0]), SAY(h[3]); show(cuMemFree(d));",
        "INVALID_VALUE SUCCESS INVALID_HANDLE 221 114 SUCCESS",
    ),
    "fork": (
        "set_up(); fflush(0); if (!fork()) { show(cuMemAlloc(&d, 4)); return 0; } wait(0); SAY(wait(0)); show(launch(1));",
        "NOT_INITIALIZED -1 SUCCESS",
    ),
}
FAULTS = {
    "fault": "set_up(); show(launch(5)); show(cuCtxSynchronize()); show(cuMemAlloc(&d, 4)); set_up(); launch(1); back(); SAY(*h);",
    "nested launch": 'set_up(); std::string ptx = CALLER; for (int i : {0, 1}) ptx.replace(ptx.find("seven"), 5, "__cudaCDP2GetDeviceCount");'
    'show(cuModuleLoadData(&module, ptx.c_str())); cuModuleGetFunction(&add, module, "call_it"); launch(1);',
    "indirect": 'set_up(); CUdeviceptr inner; cuMemAlloc(&inner, 20); cuMemcpyHtoD(d, &inner, 8); cuModuleGetFunction(&add, module, "indirect"); launch(1); back();',
    "unsupported": 'set_up(); printf("before "); cuGraphicsUnregisterResource(0); printf("after");',
    "no wait": "set_up(); CUstream stream; cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING); cuCtxSynchronize(); launch(1, stream); back(); SAY(*h);"
    "cuStreamSynchronize(stream); back(); SAY(*h); cuStreamCreate(&stream, 0); launch(1, stream); back(); SAY(*h);",
}
BODIES = {name: body for name, (body, _) in CASES.items()} | FAULTS
SOURCE = (
    f"{PRELUDE}int main(int, char** argv) {{"
    + "".join(f'\nif (argv[1] == std::string("{n}")) {{ {body} }}' for n, body in BODIES.items())
    + "}"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, nvcc = tmp_path_factory.mktemp("driver"), find_nvcc()
    (folder / driver.SONAME).symlink_to(driver.library(nvcc))
    (folder / "cases.cpp").write_text(SOURCE)
    (folder / "socket.py").write_text("raise SystemExit('a file of the user was imported')")
    includes = [f"-I{path}" for path in nvcc.include_folders]
    build = ["g++", "-w", "-g1", *includes, "cases.cpp", driver.SONAME, f"-Wl,-rpath,{folder}"]
    subprocess.run(build, cwd=folder, check=True)

    def run(case, **variables):
        return subprocess.run(
            ["./a.out", case],
            cwd=folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.mark.parametrize("name", CASES)
def test_case(run, name):
    result = run(name)
    assert (result.stdout.strip(), result.returncode) == (CASES[name][1], 0), result.stderr
    assert "error[" not in result.stderr


def test_a_fault_ends_its_context_and_fails_the_program(run):
    result = run("fault")
    assert result.stdout == "SUCCESS ILLEGAL_ADDRESS ILLEGAL_ADDRESS 111 "
    assert "error[out-of-bounds]: thread (4, 0, 0)" in result.stderr
    assert result.returncode == 1


def test_a_missing_function_stops_the_program_at_its_line(run):
    result = run("unsupported")
    line = SOURCE[: SOURCE.index("cuGraphicsUnregisterResource")].count("\n") + 1
    assert (result.stdout, result.returncode) == ("before ", 1)
    assert re.search(
        rf"cuGraphicsUnregisterResource needs a GPU\s+--> cases.cpp, line {line}\n", result.stderr
    )


def own_server(folder, source):
    """Returns the environment variables that make a program start this source as its server."""
    (folder / "own_server.py").write_text(source)
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {"NBCUDA_SERVER": "own_server", "PYTHONPATH": paths}


def test_lazy_streams_run_only_the_work_that_is_waited_for(run, tmp_path):
    server = own_server(
        tmp_path,
        "from nbcuda.cuda.server.standalone import Settings, serve\n"
        "from nbcuda.hardware import find_gpu\n"
        "serve(Settings(find_gpu('T4'), is_lazy=True))",
    )
    assert run("no wait", **server).stdout == "1 111 221 "


def test_a_preloaded_driver_is_kept_out_of_its_own_server(run, tmp_path):
    server = own_server(
        tmp_path,
        "import os, runpy, sys\n"
        "print('preloaded:', os.environ['LD_PRELOAD'], file=sys.stderr)\n"
        "runpy.run_module('nbcuda.cuda.server', run_name='__main__')",
    )
    preload = f"{os.environ.get('LD_PRELOAD', '')} {driver.library(find_nvcc())} libm.so.6"
    result = run("launch", LD_PRELOAD=preload, **server)
    assert result.stdout == run("launch").stdout
    (seen,) = re.findall("preloaded: (.*)", result.stderr)
    assert "libm.so.6" in seen and str(driver.library(find_nvcc())) not in seen


def test_an_unknown_gpu_is_named(run):
    result = run("launch", NBCUDA_GPU="Voodoo")
    assert (result.stdout, result.returncode) == ("", 1)
    assert "Voodoo" in result.stderr
    assert "Traceback" not in result.stderr


IN_PYTHON = """
import ctypes as c, sys
cuda = c.CDLL(sys.argv[1])
def text(code):
    cuda.cuGetErrorString(code, c.byref(found := c.c_char_p()))
    return found.value.decode()
def launch(name, threads):
    cuda.cuModuleGetFunction(c.byref(function := c.c_void_p()), module, name)
    arguments = (c.c_void_p * 2)(c.addressof(memory), c.addressof(memory))
    return cuda.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, None, arguments, None)
cuda.cuInit(0)
cuda.cuCtxCreate_v2(c.byref(c.c_void_p()), 0, 0)
cuda.cuModuleLoadData(c.byref(module := c.c_void_p()), sys.argv[2].encode())
cuda.cuMemAllocManaged(c.byref(memory := c.c_void_p()), c.c_size_t(16), 1)
"""


def in_python(script):
    command = [sys.executable, "-c", IN_PYTHON + script, driver.library(find_nvcc()), ADD]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_python_gets_reasons_and_goes_on():
    result = in_python(
        "print(text(cuda.cuGraphicsUnregisterResource())); print(text(launch(b'add', 2000)))\n"
        "launch(b'add', 5); print(text(cuda.cuCtxSynchronize()))"
    )
    missing, too_large, fault = result.stdout.splitlines()
    assert missing.startswith("operation not supported: cuGraphicsUnregisterResource needs a GPU")
    assert "the block has 2000 threads" in too_large
    assert fault.startswith("an illegal memory access was encountered: thread (4, 0, 0)")
    assert result.returncode == 0


def test_a_fault_that_python_never_asks_about_fails_the_script():
    result = in_python("launch(b'add', 5)")
    assert (result.returncode, "out-of-bounds" in result.stderr) == (1, True)


def test_an_interrupt_stops_an_endless_kernel_in_python():
    result = in_python(f"""
import os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
def interrupt():
    while c.c_uint.from_address(memory.value).value < 1_000_000:
        time.sleep(0.01)
    os.kill(os.getpid(), {signal.SIGINT.value})
threading.Thread(target=interrupt).start()
try:
    launch(b'endless', 1)
except KeyboardInterrupt:
    print(launch(b'add', 4), cuda.cuCtxSynchronize())
""")
    assert result.stdout == "0 0\n", result.stderr


def test_a_kernel_that_uses_the_device_runtime_loads_and_is_refused_by_name(run):
    result = run("nested launch")
    assert result.stdout == "SUCCESS " and "needs dynamic parallelism" in result.stderr


def test_an_overrun_through_a_pointer_in_memory_gives_the_allocations_size(run):
    assert "writes byte 24 of an allocation that has 20 bytes" in run("indirect").stderr
