// The start and the end of the driver's work in a process, and the compile server that it starts.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>

#include "driver.h"

namespace {

// This script runs the server's module, without letting the user's own files shadow Python's.
constexpr char SERVER_SCRIPT[] =
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)";
constexpr int SERVER_DESCRIPTOR = 3;

const msg::Setup* known_setup;
bool is_initialised, is_forked;

const char* library_with(void* function) {
  Dl_info library;
  dladdr(function, &library);
  return library.dli_fname;
}

// Exit handlers run in reverse order, so this one runs after the program's own destructors.
void end_program(int status, void*) {
  if (!known_setup || is_forked) return;
  int chosen = status;
  guarded("exit", DRIVER_ERRORS, [&] {
    if (!kernel_output.empty()) ask(msg::ReportUnflushedOutput{});
    flush_kernel_output();
    for (CUcontext context : contexts.live) report_leaks(context);
    fflush(nullptr);
    if (has_own_server()) chosen = ask(msg::ReportExit{u64(status & 255)});
  });
  if (chosen != (status & 255) && chosen != status) _exit(chosen);
}

__attribute__((constructor)) void begin_process() {
  on_exit(end_program, nullptr);
  // As with NVIDIA's driver, a child cannot use what its parent has set up.
  pthread_atfork(nullptr, nullptr, [] { is_forked = known_setup; });
}

// Returns LD_PRELOAD's setting without the libraries that bring this driver with them. With those,
// the server would start a server of its own, and so on without end.
std::string preload_for_server() {
  std::string setting = "LD_PRELOAD=", names = getenv("LD_PRELOAD") ?: "";
  for (char *rest = names.data(), *name; (name = strtok_r(rest, ": ", &rest));) {
    void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!library || !dlsym(library, "nbcuda_is_driver")) setting += name + std::string(":");
  }
  return setting;
}

}  // namespace

int start_server() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return -1;
  // The shell leaves the server in the background, where the program's `wait` does not find it and
  // an interrupt does not reach it. The server ends when the socket closes.
  const char* module = getenv("NBCUDA_SERVER") ?: "nbcuda.cuda.server";
  char program[PATH_MAX] = {};
  [[maybe_unused]] ssize_t size = readlink("/proc/self/exe", program, sizeof program - 1);
  const char* words[] = {"sh", "-c",          "\"$@\" &", "sh",    PYTHON,
                         "-c", SERVER_SCRIPT, module,     program, nullptr};
  std::string preload = preload_for_server();
  std::vector<char*> settings;
  for (char** setting = environ; *setting; setting++) {
    bool is_preload = std::string_view(*setting).rfind("LD_PRELOAD=", 0) == 0;
    settings.push_back(is_preload ? preload.data() : *setting);
  }
  settings.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], SERVER_DESCRIPTOR);
  if (pid_t shell;
      !posix_spawn(&shell, "/bin/sh", &actions, nullptr, (char**)words, settings.data()))
    while (waitpid(shell, nullptr, 0) < 0 && errno == EINTR) {
    }
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  return ends[0];
}

const msg::Setup& setup() {
  if (known_setup) return *known_setup;
  // Kernels link against the engine's core, which a library's user may have loaded privately.
  dlopen(library_with((void*)nbcuda_start), RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  known_setup = new msg::Setup(ask(msg::GetSetup{is_interpreter()}));
  if (known_setup->gpu_clock) gpu_clock = &*known_setup->gpu_clock;
  if (!known_setup->sanitizer.empty())
    setenv("NVTX_INJECTION64_PATH", library_with((void*)setup), false);
  return *known_setup;
}

void check_initialised() {
  require(is_initialised, "cuInit has not been called", CUDA_ERROR_NOT_INITIALIZED);
  require(!is_forked, "", CUDA_ERROR_NOT_INITIALIZED);
}

CUresult cuInit(unsigned flags) {
  ANYTIME(require(!flags, "the flags must be 0"); is_initialised = true; check_initialised());
}

// nbcuda looks for this name to tell its own driver from a GPU's.
EXPORT void nbcuda_is_driver() {}
