// This folder is CUDA's runtime library, as a thin layer on the driver. It chooses a context, loads
// the program's kernels, and translates arguments. api.h says why no result is checked here.
#pragma once
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include <map>
#include <vector>

#include "api.h"

inline thread_local cudaError_t last_error;

template <class Body>
cudaError_t run_call(const char* function, Body body) {
  auto code = cudaError_t(guarded(function, RUNTIME_ERRORS, [&] { cuInit(0), body(); }));
  if (code && code != cudaErrorNotReady) last_error = code;
  return code;
}
// After a kernel's fault every CALL fails, but a QUERY of the device still works.
#define QUERY(...) return run_call(__func__, [&] { __VA_ARGS__; })
#define CALL(...) QUERY(use_context(); __VA_ARGS__)

// Converts a pointer to one of the runtime's types into a pointer to the driver's equal type.
template <class T, class U>
T* as(U* pointer) {
  static_assert(sizeof(T) == sizeof(U));
  return reinterpret_cast<T*>(pointer);
}
inline CUdeviceptr address_of(const void* pointer) { return CUdeviceptr(pointer); }

// device.cpp defines this, which gives the thread a context and fails if that has had a fault.
void use_context();

// modules.cpp defines these.
struct Variable {
  CUdeviceptr address;
  size_t size;
};
Variable variable_of(const void* symbol);
CUfunction function_of(const void* kernel);
void load_managed_variables();

// copies.cpp defines these, which describe a copy as the driver takes it.
CUDA_MEMCPY3D copy_of(void* to, const void* from, size_t size, cudaMemcpyKind kind);
CUDA_MEMCPY3D copy_of(const cudaMemcpy3DParms* given);

// arrays.cpp defines this, which returns the bytes in one of an array's elements.
size_t element_size(cudaArray_const_t array);
