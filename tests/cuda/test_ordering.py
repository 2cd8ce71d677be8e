"""Streams as queues, and `missing-sync`, against the ordering rules that CUDA documents.

Each case is a correct program. `NEED(...)` marks each wait that it needs, and a run can leave out
any one. The comment `// first N` marks the earlier of the two lines that then conflict, and
`// second N` the later, where N counts the case's waits.
"""

import re

import pytest

import nbcuda

PRELUDE = r"""#include <cuda/atomic>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <unistd.h>
int omitted, waits;
#define NEED(...) if (++waits != omitted) { __VA_ARGS__; }
#define SAY(...) printf("%d ", int(__VA_ARGS__))
#define SHOW(...) printf("%s ", cudaGetErrorName(__VA_ARGS__) + 4)
constexpr auto IN = cudaMemcpyHostToDevice, OUT = cudaMemcpyDeviceToHost;
constexpr int N = 4096;
struct Holder { int* values; };
__managed__ int tally;
__global__ void fill(int* x, int value) { x[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void twice(int* y, const int* x) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
__global__ void count(int* x) { atomicAdd(x, 1); }
__global__ void count_tally() { atomicAdd(&tally, 1); }
__global__ void count_with_host(int* x) { atomicAdd_system(x, 1); }
__global__ void through(Holder* holder) { holder->values[threadIdx.x] = 9; }
__global__ void publish(int* data, volatile int* flag) { *data = 42; __threadfence_system(); *flag = 1; }
__global__ void await(int* out, const int* data, volatile int* flag) { while (!*flag); __threadfence_system(); *out = *(volatile int*)data; }
__global__ void echo(volatile int* mine, volatile int* theirs, int lead) {
  for (int turn = 1; turn <= 3; turn++) { if (lead) *mine = turn; while (*theirs < turn); *mine = turn; }
}
__global__ void greet() { printf("device "); }
int *d, *e, *m, *n, *p, h[32];
cudaStream_t s, t, apart;
cudaEvent_t event, stop;
"""
SETUP = """omitted = atoi(argv[2]);
cudaMalloc(&d, 4 * N), cudaMalloc(&e, 4 * N), cudaMemset(d, 0, 4 * N), cudaMemset(e, 0, 4 * N);
cudaMallocManaged(&m, 4 * N), cudaMallocManaged(&n, 4 * N), cudaMallocHost(&p, 4 * N);
cudaStreamCreate(&s), cudaStreamCreate(&t), cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
cudaEventCreate(&event), cudaEventCreate(&stop), cudaDeviceSynchronize();
"""
END = (
    "cudaDeviceSynchronize(), cudaFree(d), cudaFree(e), cudaFree(m), cudaFree(n), cudaFreeHost(p);"
)
# A plain run finds what these leave out.
OF_THE_HOST = {
    "read managed": (
        """fill<<<1, 32>>>(m, 7);  // first 1
        NEED(cudaDeviceSynchronize());
        SAY(m[5]);  // second 1""",
        "7",
    ),
    "overwrite an input": (
        """m[0] = 4;
        twice<<<1, 1>>>(d, m);  // first 1
        NEED(cudaDeviceSynchronize());
        m[0] = 0;  // second 1
        cudaMemcpy(h, d, 4, OUT), SAY(*h);""",
        "8",
    ),
    "sum an array": (
        """fill<<<N / 256, 256>>>(m, 1);  // first 1
        NEED(cudaStreamSynchronize(0));
        int sum = 0;
        for (int i = 0; i < N; i++) sum += m[i];  // second 1
        SAY(sum);""",
        "4096",
    ),
    "read a counter": (
        """count<<<2, 32>>>(m);  // first 1
        NEED(cudaDeviceSynchronize());
        SAY(*m);  // second 1""",
        "64",
    ),
    "read a variable": (
        """count_tally<<<1, 3>>>();  // first 1
        NEED(cudaDeviceSynchronize());
        SAY(tally);  // second 1""",
        "3",
    ),
    "follow a pointer": (
        """auto holder = (Holder*)n; holder->values = m;
        through<<<1, 4>>>(holder);  // first 1
        NEED(cudaDeviceSynchronize());
        SAY(m[3]);  // second 1""",
        "9",
    ),
    "in a loop": (
        """for (int i = 1; i <= 3; i++) {
          waits = 0, fill<<<1, 1>>>(m, i);  // first 1
          NEED(cudaDeviceSynchronize());
          SAY(*m);  // second 1
        }""",
        "1 2 3",
    ),
    "read mapped": (
        """fill<<<1, 1, 0, s>>>(p, 6);  // first 1
        cudaStreamSynchronize(t);
        NEED(cudaStreamSynchronize(s));
        SAY(*p);  // second 1""",
        "6",
    ),
    "stage and fetch": (
        """p[0] = 5;
        cudaMemcpyAsync(d, p, 4, IN, s);  // first 1
        NEED(cudaStreamSynchronize(s));
        p[0] = 0;  // second 1
        cudaMemcpyAsync(p + 1, d, 4, OUT, s);  // first 2
        cudaEventRecord(event, s);
        NEED(cudaEventSynchronize(event));
        SAY(p[1]);  // second 2""",
        "5",
    ),
    "an event too early": (
        """cudaEventRecord(event, s);
        fill<<<1, 1, 0, s>>>(m, 3);  // first 1
        NEED(cudaEventRecord(event, s));
        cudaEventSynchronize(event);
        SAY(*m);  // second 1""",
        "3",
    ),
    "set and ask once": (
        """cudaMemsetAsync(m, 1, 1, s);  // first 1
        cudaStreamQuery(s);
        NEED(while (cudaStreamQuery(s) == cudaErrorNotReady));
        SAY(*m);  // second 1""",
        "1",
    ),
    "a copy on the device": (
        """fill<<<1, 1>>>(m, 2);  // first 1
        cudaMemcpy(e, d, 4, cudaMemcpyDeviceToDevice), cudaMemset(d, 0, 4);
        NEED(cudaMemcpy(h, d, 4, OUT));
        SAY(*m);  // second 1""",
        "2",
    ),
    "write to a file": (
        """fill<<<1, 1>>>(m, 'o' + 256 * 'k');  // first 1
        NEED(cudaDeviceSynchronize());
        SAY(write(1, m, 2));  // second 1""",
        "ok2",
    ),
    "after the inputs": (
        """for (int i = 0; i < N; i++) m[i] = i;
        twice<<<1, 32>>>(m + N - 32, m);  // first 1
        int sum = 0; for (int i = 0; i < N / 2; i += 7) sum += m[i] == i;
        NEED(cudaDeviceSynchronize());
        SAY(m[N - 1]);  // second 1""",
        "62",
    ),
    "pass a stream by": (
        """fill<<<1, 1, 0, apart>>>(d, 8);  // first 1
        NEED(cudaStreamSynchronize(apart));
        cudaMemcpy(h, d, 4, OUT), SAY(*h);  // second 1""",
        "8",
    ),
    "fetch in another stream": (
        """fill<<<1, 1, 0, s>>>(d, 4);  // first 1
        cudaEventRecord(event, s);
        NEED(cudaStreamWaitEvent(t, event));
        cudaMemcpyAsync(p, d, 4, OUT, t);  // second 1
        cudaStreamSynchronize(t), SAY(*p);""",
        "4",
    ),
    "a stream for each thread": (
        """fill<<<1, 1, 0, cudaStreamPerThread>>>(m, 4);  // first 1
        std::thread([] { cudaStreamSynchronize(cudaStreamPerThread); }).join();
        NEED(cudaStreamSynchronize(cudaStreamPerThread));
        SAY(*m);  // second 1""",
        "4",
    ),
}
# Only the sanitizer finds what these leave out, as a plain run keeps to the order of the calls.
OF_STREAMS = {
    "pipeline": (
        """p[0] = 3;
        cudaMemcpyAsync(d, p, 4, IN, s);  // first 1
        cudaEventRecord(event, s);
        NEED(cudaStreamWaitEvent(t, event));
        twice<<<1, 1, 0, t>>>(e, d);  // second 1, first 2
        cudaEventRecord(stop, t);
        NEED(cudaStreamWaitEvent(apart, stop));
        cudaMemcpyAsync(p + 1, e, 4, OUT, apart);  // second 2
        cudaDeviceSynchronize(), SAY(p[1]);""",
        "6",
    ),
    "two writers": (
        """fill<<<1, 8, 0, s>>>(d, 1);  // first 1
        NEED(cudaStreamSynchronize(s));
        fill<<<1, 8, 0, t>>>(d + 7, 2);  // second 1
        cudaMemcpy(h, d, 32, OUT), SAY(h[7]);""",
        "2",
    ),
    "clear an input": (
        """fill<<<1, 1>>>(d, 2);
        twice<<<1, 1, 0, s>>>(e, d);  // first 1
        NEED(fill<<<1, 1>>>(d + 9, 0));
        cudaMemsetAsync(d, 0, 4, t);  // second 1
        cudaMemcpy(h, e, 4, OUT), SAY(*h);""",
        "4",
    ),
}
# These programs are right as they stand.
CORRECT = {
    "halves": (
        """for (int i : {0, 1}) { auto own = i ? t : s; fill<<<1, 32, 0, own>>>(d + 32 * i, i + 1); cudaMemcpyAsync(p + 32 * i, d + 32 * i, 128, OUT, own); }
        cudaStreamSynchronize(t), SAY(p[32]), p[64] = 1, cudaStreamSynchronize(s), SAY(p[31]);""",
        "2 1",
    ),
    "beside the kernel": (
        """fill<<<1, 32>>>(m, 1);
        for (int i = 32; i < N; i++) m[i] = 2;
        FILE* zeros = fopen("/dev/zero", "r"); SAY(fread(m + 64, 4, N - 64, zeros));
        cudaDeviceSynchronize(), SAY(m[31] + m[32] + m[64]);""",
        "4032 3",
    ),
    "atomics": (
        """for (auto own : {s, t}) count<<<1, 5, 0, own>>>(d);
        count_with_host<<<1, 2>>>(m), __sync_fetch_and_add(m, 1);
        cudaMemcpy(h, d, 4, OUT), SAY(*h), SAY(*m);""",
        "10 3",
    ),
    "the host polls": (
        """fill<<<1, 1>>>(p + 2, 1), publish<<<1, 1>>>(m, p);
        while (!*(volatile int*)p) usleep(100);
        SAY(*m);
        count<<<1, 4>>>(n);
        while (*(volatile int*)n < 4);
        cudaMemcpyAsync(p + 9, m, 4, OUT);
        while (!*(volatile int*)(p + 9));
        SAY(p[9]);""",
        "42 42",
    ),
    "the host polls by copies": (
        """publish<<<1, 1, 0, s>>>(e, d);
        do cudaMemcpyAsync(p, d, 4, OUT, t), cudaStreamSynchronize(t); while (!*p);
        SAY(*p);""",
        "1",
    ),
    "a kernel waits for the host": (
        """await<<<1, 1>>>(n, m, p);
        SHOW(cudaStreamQuery(0)), SHOW(cudaStreamQuery(0)), *m = 11, *(volatile int*)p = 1;
        cudaDeviceSynchronize(), SAY(*n), *p = 0;
        await<<<1, 1>>>(n, m, p);
        *m = 12, *(volatile int*)p = 1, cudaDeviceSynchronize(), SAY(*n);""",
        "ErrorNotReady ErrorNotReady 11 12",
    ),
    "a kernel waits for a thread": (
        """await<<<1, 1>>>(n, m, p);
        std::thread other([] { usleep(300000), *m = 13, *(volatile int*)p = 1; });
        cudaDeviceSynchronize(), other.join(), SAY(*n);""",
        "13",
    ),
    "a kernel waits for a stream": (
        """await<<<1, 1, 0, s>>>(n, e, d), publish<<<1, 1, 0, t>>>(e, d);
        cudaStreamSynchronize(s), SAY(*n);""",
        "42",
    ),
    "handshakes": (
        """volatile int* flags = p;
        echo<<<1, 1>>>(p, p + 1, true), publish<<<1, 1>>>(m, p + 2);
        for (int turn = 1; turn <= 3; turn++) { while (flags[0] < turn); flags[1] = turn; }
        while (!flags[2]);
        SAY(*m);
        echo<<<1, 1, 0, s>>>(d, d + 1, true), echo<<<1, 1, 0, t>>>(d + 1, d, false);
        cudaMemcpy(h, d, 8, OUT), SAY(h[0] + h[1]);""",
        "42 6",
    ),
    "callbacks": (
        """static std::atomic<int> stage;
        fill<<<1, 1, 0, s>>>(m, 5);
        cudaLaunchHostFunc(s, [](void*) { while (stage != 1) {} stage = 1 + *m; }, 0);
        fill<<<1, 1, 0, s>>>(n, 7);
        SHOW(cudaStreamQuery(s)), stage = 1;
        while (stage == 1);
        SAY(stage), cudaStreamSynchronize(s), SAY(*n);""",
        "ErrorNotReady 6 7",
    ),
    "staged copies": (
        """h[0] = 1, cudaMemcpyAsync(d, h, 4, IN, s), h[0] = 2;
        cudaMemcpyAsync(h + 1, d, 4, OUT, s), SAY(h[1]);""",
        "1",
    ),
    "printf": (
        """greet<<<1, 1, 0, s>>>(), cudaStreamSynchronize(t), printf("host ");
        cudaStreamSynchronize(s), printf("end");""",
        "host device end",
    ),
    "times": (
        """float ms;
        cudaEventRecord(event), usleep(20000), cudaEventRecord(stop), cudaEventSynchronize(stop);
        cudaEventElapsedTime(&ms, event, stop), SAY(ms >= 20);""",
        "1",
    ),
}
OTHERS = {
    "not ready": """float ms; cudaEventRecord(event), fill<<<1, 1>>>(d, 1), cudaEventRecord(stop);
        SHOW(cudaEventQuery(stop)), SHOW(cudaGetLastError()), SHOW(cudaEventElapsedTime(&ms, event, stop));""",
    "deadlock": "await<<<1, 1>>>(n, m, p), SHOW(cudaDeviceSynchronize());",
    "deadlock beside busy threads": """await<<<1, 1>>>(n, m, p);
        for (unsigned i = 0; i < std::thread::hardware_concurrency(); i++)
          std::thread([] { for (volatile bool is_busy = true; is_busy;); }).detach();
        alarm(60), SHOW(cudaDeviceSynchronize());""",
    "slow handshakes": """volatile int* flags = p;
        echo<<<1, 1>>>(p, p + 1, true);
        std::thread other([=] { for (int turn = 1; turn <= 3; turn++) sleep(5), flags[1] = turn; });
        SHOW(cudaDeviceSynchronize()), other.join();""",
    "freed": """int* own; cudaMallocAsync(&own, 4, s), cudaMemsetAsync(own, 0, 4, t), cudaFreeAsync(own, s);
        cudaStreamSynchronize(s), SHOW(cudaStreamSynchronize(t));""",
    "many": """for (int i = 0; i < 5000; i++) count<<<1, 1, 0, i % 2 ? s : t>>>(m);
        cudaDeviceSynchronize(), SAY(*m);""",
}
CASES = OF_THE_HOST | OF_STREAMS | CORRECT
BODIES = {name: body for name, (body, _) in CASES.items()} | OTHERS
SOURCE = (
    f"{PRELUDE}int main(int, char** argv) {{\n{SETUP}"
    + "".join(f'if (argv[1] == std::string("{n}")) {{\n{body}\n}}\n' for n, body in BODIES.items())
    + f"{END}\n}}"
)


def omissions(cases):
    return [(name, n + 1) for name, (body, _) in cases.items() for n in range(body.count("NEED("))]


def marked_line(name, mark):
    start = SOURCE.index(f'std::string("{name}")')
    found = re.compile(rf"//.*\b{mark}\b").search(SOURCE, start)
    return SOURCE.count("\n", 0, found.start()) + 1


def findings(result):
    return [found for found in result.diagnostics if found.severity != "note"]


SANITIZED = pytest.param(True, marks=pytest.mark.slow)


@pytest.mark.parametrize("sanitize", [False, SANITIZED])
@pytest.mark.parametrize("name", CASES)
def test_a_correct_program_gets_nothing(name, sanitize):
    result = nbcuda.run(SOURCE, args=[name, 0], sanitize=sanitize)
    assert (result.stdout.strip(), result.returncode, findings(result)) == (CASES[name][1], 0, [])


def check_omission(name, wait, sanitize):
    (found,) = findings(nbcuda.run(SOURCE, args=[name, wait], sanitize=sanitize))
    assert (found.code, found.severity) == ("missing-sync", "error" if sanitize else "warning")
    assert found.line == marked_line(name, f"second {wait}")
    assert f"on line {marked_line(name, f'first {wait}')} " in found.message


@pytest.mark.parametrize("sanitize", [False, SANITIZED])
@pytest.mark.parametrize(("name", "wait"), omissions(OF_THE_HOST))
def test_any_run_finds_a_wait_that_the_host_leaves_out(name, wait, sanitize):
    check_omission(name, wait, sanitize)


@pytest.mark.parametrize(("name", "wait"), omissions(OF_STREAMS))
def test_the_sanitizer_finds_a_wait_that_a_stream_leaves_out(name, wait):
    check_omission(name, wait, sanitize=True)


def test_the_sanitizer_passes_streams_that_are_in_order():
    for name in (*OF_STREAMS, "halves", "a kernel waits for a stream"):
        assert findings(nbcuda.run(SOURCE, args=[name, 0], sanitize=True)) == [], name


def test_a_report_has_the_kernels_line_and_the_call_that_mends_it():
    result = nbcuda.run(SOURCE, args=["read managed", 1])
    (found,) = findings(result)
    assert result.stdout == "0 "
    assert "the host reads managed memory that the kernel `fill` on line" in found.message
    assert "call cudaDeviceSynchronize() before this line" in found.help
    line = PRELUDE[: PRELUDE.index("void fill")].count("\n") + 1
    assert f"the kernel `fill` writes it on line {line}:" in str(found)


def test_an_event_that_has_not_happened_has_no_time():
    result = nbcuda.run(SOURCE, args=["not ready", 0])
    assert result.stdout == "ErrorNotReady Success ErrorNotReady "
    assert ["cudaEventSynchronize" in found.message for found in findings(result)] == [True]


@pytest.mark.parametrize(
    "name", ["deadlock", pytest.param("deadlock beside busy threads", marks=pytest.mark.slow)]
)
def test_a_wait_that_nothing_can_end_is_a_deadlock(name):
    result = nbcuda.run(SOURCE, args=[name, 0])
    assert (result.stdout, findings(result)[0].code) == ("ErrorLaunchFailure ", "deadlock")


@pytest.mark.slow
def test_each_step_of_a_slow_handshake_gets_the_whole_grace():
    result = nbcuda.run(SOURCE, args=["slow handshakes", 0])
    assert (result.stdout, findings(result)) == ("Success ", [])


def test_a_set_of_memory_that_another_stream_has_freed_is_a_fault():
    result = nbcuda.run(SOURCE, args=["freed", 0])
    assert result.stdout == "ErrorIllegalAddress "
    assert "freed in another stream" in findings(result)[0].message


def test_more_launches_than_a_queue_holds():
    result = nbcuda.run(SOURCE, args=["many", 0])
    assert (result.stdout, findings(result)) == ("5000 ", [])
