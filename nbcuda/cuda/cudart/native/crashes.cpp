// The crash handler tells the compile server how a program crashed, and server/crashes.py puts that
// into words.
//
// The signal handler takes nothing from the heap, which may be what is broken, and it runs on a
// stack of its own, since the thread's stack may be what has overflowed.
#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <exception>

#include "api.h"
#include "processor/processor.h"

namespace crashes {

constexpr size_t HANDLER_STACK_SIZE = 512 << 10, MOST_TEXT = 1024, MOST_FRAMES = 128;
constexpr u64 NEAR_STACK = 1 << 20;

// Stacks describes a thread's own stack, and the stack on which that thread handles signals.
struct Stacks {
  u64 low = 0, size = 0;
  stack_t handler = {};

  void set_up() {
    if (pthread_attr_t attributes; !pthread_getattr_np(pthread_self(), &attributes)) {
      pthread_attr_getstack(&attributes, reinterpret_cast<void**>(&low), &size);
      pthread_attr_destroy(&attributes);
    }
    handler.ss_size = HANDLER_STACK_SIZE;
    handler.ss_sp =
        mmap(nullptr, handler.ss_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (handler.ss_sp != MAP_FAILED) sigaltstack(&handler, nullptr);
  }

  void tear_down() {
    handler.ss_flags = SS_DISABLE;
    if (handler.ss_sp != MAP_FAILED && !sigaltstack(&handler, nullptr))
      munmap(handler.ss_sp, handler.ss_size);
  }

  bool has_overflowed(u64 address, u64 pointer) const {
    bool is_at_pointer = address + NEAR_STACK > pointer && address < pointer + NEAR_STACK;
    return is_at_pointer && address < low + getpagesize() && pointer < low + NEAR_STACK;
  }
};

// A Backtrace has each return address on the stack once, with the innermost first.
struct Backtrace {
  msg::ReturnAddress frames[MOST_FRAMES];
  size_t count;
  bool is_past_handler;
};

thread_local Stacks stacks;
thread_local bool is_unwinding;
std::atomic_flag is_reporting;
Backtrace trace;
sigjmp_buf broken_stack;
char exception_type[MOST_TEXT], exception_text[MOST_TEXT];
bool has_terminated;
std::terminate_handler next_terminate;

// glibc keeps the message of a failed assertion or heap check here, for debuggers.
struct AbortMessage {
  unsigned size;
  char text[];
}** abort_message;

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void*) {
  int is_interrupted = 0;
  // A return address is just past its instruction, so the interrupted instruction gets one added.
  u64 address = _Unwind_GetIPInfo(context, &is_interrupted);
  address += is_interrupted;
  if (!(trace.is_past_handler |= is_interrupted)) return _URC_NO_REASON;
  size_t at = 0;
  while (at < trace.count && trace.frames[at].address != address) at++;
  if (at == MOST_FRAMES) return _URC_END_OF_STACK;
  if (at == trace.count) trace.frames[trace.count++] = {address, 0};
  // A damaged stack can lead round in a circle, but no real stack has a frame for each word.
  return ++trace.frames[at].count > stacks.size / sizeof(u64) ? _URC_END_OF_STACK : _URC_NO_REASON;
}

// Returns a CrashKind of protocol/messages.py.
const char* kind_of(int number, const siginfo_t& info, const processor::Interrupted& thread) {
  u64 address = u64(info.si_addr);
  if (number == SIGABRT) return has_terminated ? "terminate" : "abort";
  if (info.si_code <= 0) return "sent";
  if (number == SIGILL || number == SIGTRAP) return "trap";
  if (number == SIGFPE) {
    if (info.si_code != FPE_INTDIV) return "floating";
    return thread.divided_lowest() ? "lowest_division" : "division";
  }
  if (thread.is_wild(info)) return "wild";
  if (stacks.has_overflowed(address, thread.stack_pointer())) return "overflow";
  if (nbcuda_is_device(address)) return "device";
  if (address == thread.instruction()) return "call";
  if (thread.access() == processor::FaultingAccess::Unknown) return "access";
  if (thread.access() == processor::FaultingAccess::Read) return "read";
  Dl_info object;
  if (info.si_code != SEGV_ACCERR || !dladdr(info.si_addr, &object)) return "write";
  // A library begins with ELF's headers. A write there has overrun the memory that lies before it.
  constexpr u64 LEAST_HEADERS = 256;
  return address - u64(object.dli_fbase) < LEAST_HEADERS ? "write" : "constant";
}

void report(int number, siginfo_t* info, void* context) {
  if (is_unwinding) siglongjmp(broken_stack, 1);
  if (number == SIGSEGV && nbcuda_host_faulted(info, context)) return;
  while (is_reporting.test_and_set()) pause();  // The first thread to crash ends the process.
  processor::Interrupted thread(context);
  const char* kind = kind_of(number, *info, thread);
  if (!sigsetjmp(broken_stack, true)) {
    is_unwinding = true;
    if (!strcmp(kind, "call")) thread.return_to_call();  // No unwind table covers a bad address.
    _Unwind_Backtrace(add_frame, nullptr);
  }
  is_unwinding = false;

  bool has_message = !has_terminated && abort_message && *abort_message;
  const char* text = has_message ? (*abort_message)->text : exception_text;
  msg::ReportCrash crash = {.kind = kind,
                            .address = u64(info->si_addr),
                            .stack_size = stacks.size,
                            .exception = exception_type,
                            .text = {text, strnlen(text, MOST_TEXT)},
                            .frames = {trace.frames, trace.count}};
  signal(number, SIG_DFL);
  nbcuda_report_crash(crash, trace.frames);
  raise(number);
}

void note_exception() {
  has_terminated = true;
  if (const std::type_info* type = abi::__cxa_current_exception_type()) {
    snprintf(exception_type, MOST_TEXT, "%s", type->name());
    try {
      throw;
    } catch (const std::exception& error) {
      snprintf(exception_text, MOST_TEXT, "%s", error.what());
    } catch (const char* text) {
      snprintf(exception_text, MOST_TEXT, "%s", text);
    } catch (...) {
    }
  }
  next_terminate();
}

__attribute__((constructor)) void set_up() {
  if (!nbcuda_begin_program()) return;
  stacks.set_up();
  abort_message = static_cast<AbortMessage**>(dlsym(RTLD_DEFAULT, "__abort_msg"));
  next_terminate = std::set_terminate(note_exception);
  struct sigaction action = {};
  action.sa_sigaction = report;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, processor::TRAP_SIGNAL})
    sigaction(number, &action, nullptr);
  nbcuda_watch_with(reinterpret_cast<void*>(report));
}

struct Start {
  void* (*function)(void*);
  void* argument;
};

void* start_thread(void* given) {
  Start start = *static_cast<Start*>(given);
  delete static_cast<Start*>(given);
  struct Guard {
    Guard() { stacks.set_up(); }
    ~Guard() { stacks.tear_down(); }
  } guard;
  return start.function(start.argument);
}

}  // namespace crashes

// A new thread does not inherit a stack for signals, so this wraps the C library's function.
EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                          void* (*function)(void*), void* argument) noexcept {
  static auto* create = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, __func__));
  auto* start = new crashes::Start{function, argument};
  int error = create(thread, attributes, crashes::start_thread, start);
  if (error) delete start;
  return error;
}
