// How the functions of the driver's API and of the runtime's API fail.
//
// A function's body throws an ApiError, and the outermost function turns that into its result. So
// the runtime calls the driver without checking results, and a message names the user's own call.
#pragma once
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <signal.h>

#include <string>

#include "client/wire.h"
#include "core.h"
#include "extension.h"
#include "tables.h"

struct ApiError {
  int code;            // The code is a CUresult or a cudaError_t. Those that both have are equal.
  std::string reason;  // An error with no reason is not reported to the user.
  bool is_reported = false;  // The user has already been told of a sticky fault.
};

inline void require(bool holds, const char* reason, int code = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw ApiError{code, reason};
}

template <class T, class U>
void set_result(T* out, U value) {
  require(out, "the pointer for the result is null");
  *out = T(value);
}

inline const ErrorName* find_error(const ErrorName* errors, int code) {
  while (errors->name && errors->code != code) errors++;
  return errors->name ? errors : nullptr;
}

// Runs a function's body under the driver's lock, and returns one of `errors` or 0.
EXPORT int nbcuda_guarded(const char* function, const ErrorName* errors, void (*run)(void*),
                          void* body);

template <class Body>
int guarded(const char* function, const ErrorName* errors, Body body) {
  return nbcuda_guarded(function, errors, [](void* body) { (*static_cast<Body*>(body))(); }, &body);
}

// The driver exports these for the runtime.
// Returns the fault that makes every call in the current context fail, or 0.
EXPORT int nbcuda_sticky_fault();
// Says that the program has read its last error, and so knows of the calls that failed.
EXPORT void nbcuda_report_error_read();
// Starts the compile server early. Returns false inside Python, whose crashes are not CUDA's.
EXPORT bool nbcuda_begin_program();
// Names the handler for SIGSEGV, which calls nbcuda_host_faulted before anything else.
EXPORT void nbcuda_watch_with(void* handler);
// Returns true if a fault came from the driver's watch, so that the access is to be tried again.
EXPORT bool nbcuda_host_faulted(const siginfo_t* info, void* context);
// A system call does not fault on watched memory, but fails. This ends the watch on its buffer.
EXPORT void nbcuda_before_system_call(const void* pointer, size_t size, bool is_write);
// Sends a crash report from a signal handler. `frames` are the report's, and are changed.
EXPORT void nbcuda_report_crash(const msg::ReportCrash& crash, msg::ReturnAddress* frames);
