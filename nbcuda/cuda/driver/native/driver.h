// This folder is CUDA's driver, libcuda.so.1, for the CPU engine. It has the documented API, and
// none of NVIDIA's private interfaces.
#pragma once
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "client/connection.h"

// CUDA 12 and CUDA 13 give these names to different versions, so the sources name each in full.
#undef cuCtxCreate
#undef cuDeviceGetUuid
#undef cuEventElapsedTime
#undef cuGraphAddDependencies
#undef cuGraphAddNode
#undef cuGraphGetEdges
#undef cuGraphNodeGetDependencies
#undef cuGraphRemoveDependencies
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#undef cuStreamUpdateCaptureDependencies

// ANYTIME works before cuInit, QUERY needs no context, and CALL needs one that has had no fault.
#define ANYTIME(...) return CUresult(guarded(__func__, DRIVER_ERRORS, [&] { __VA_ARGS__; }))
#define QUERY(...) ANYTIME(check_initialised(); __VA_ARGS__)
#define CALL(...) QUERY(check_sticky_fault(current_context()); __VA_ARGS__)

// Handles has the live objects of one type. An object's memory is kept when it is destroyed, so
// that a stale handle is never taken for a new one.
template <class T>
struct Handles {
  const char* complaint;
  int code = CUDA_ERROR_INVALID_HANDLE;
  std::set<T*> live;

  T* create(T value) { return *live.insert(new T(std::move(value))).first; }
  T* checked(T* handle) const {
    require(live.count(handle), complaint, code);
    return handle;
  }
  void destroy(T* handle) { live.erase(checked(handle)); }
  std::vector<T*> of(CUcontext context) const {
    std::vector<T*> found;
    for (T* object : live)
      if (object->context == context) found.push_back(object);
    return found;
  }
  void destroy_all(CUcontext context) {
    for (T* object : of(context)) destroy(object);
  }
};

struct CUctx_st {
  CUdevice device;
  unsigned flags;
  u64 uses;  // A primary context is active only while it has some.
  bool is_primary;
  // A kernel's fault is pending until the host waits for the device, and is then sticky.
  int pending_fault, sticky_fault;
  std::string fault_reason;
  CUstream default_stream;
  std::map<CUlimit, size_t> limits;
  CUfunc_cache cache_preference;
};

// client/server.cpp defines these.
const msg::Setup& setup();
void check_initialised();

// devices.cpp defines these.
const msg::DeviceInfo& device_info(CUdevice device);
int device_attribute(CUdevice device, CUdevice_attribute attribute);

// contexts.cpp defines these.
inline auto& contexts =
    *new Handles<CUctx_st>{"the context has been destroyed", CUDA_ERROR_INVALID_CONTEXT};
CUcontext current_context();
// Returns the current context or, if there is none, makes the first device's primary one current.
CUcontext any_context();
void check_sticky_fault(CUcontext context);
// Inside Python a launch itself returns its fault, which lasts only until Python asks what the
// code means. A notebook thus gets an exception at the right line, and needs no restart.
bool can_recover();
void recover_from(CUresult code);

// The files in ordering/ define these. ordering/work.h has the rest.
constexpr int GREATEST_PRIORITY = -5;
inline std::string& kernel_output = *new std::string;
CUstream make_default_stream(CUcontext context);
// Waits for all of a context's work.
void finish(CUcontext context);
// Shows what kernels have printed, and makes a pending fault sticky, as any wait for work does.
void end_wait(CUcontext context);
void synchronise(CUcontext context = current_context());
void destroy_streams(CUcontext context);
// graphs/capturing.cpp defines these.
bool is_capturing();
// A library's call is being captured, or run as a graph's node, so it must wait for nothing.
inline thread_local bool is_in_library_node;
// Fails a call that CUDA forbids during a capture, such as an allocation or a wait for a context.
void check_safe_in_captures(CUcontext waited_for = nullptr);
// memory/peers.cpp defines this.
void forget_peers(CUcontext context);
// Protects the memory that work may still be using. Each call of the API ends with this.
void update_watch();
// The call that is running came by a name that gives each thread its own default stream.
inline thread_local bool is_per_thread_call;

// ordering/clock.cpp defines these.
inline const msg::HostCosts* gpu_clock;  // This is null while events time the CPU.
// A CallTimer puts one call of the API on a GPU's clock.
struct CallTimer {
  explicit CallTimer(const char* function);
  ~CallTimer();
  const char* function;
  double start = 0;
};
// Says that a library is about to do on the CPU what a GPU's clock cannot estimate.
void note_library_work();

// ordering/events.cpp, memory/arrays.cpp and kernels/modules.cpp each define one of these.
void destroy_events(CUcontext context);
void destroy_arrays(CUcontext context);
void unload_modules(CUcontext context);
// kernels/modules.cpp also defines this.
std::string read_file(const char* path);

// events.cpp defines this.
unsigned flags_of(CUevent event);

// memory/allocations.cpp defines these.
enum class MemoryKind { Device, Managed, Pinned, Variable };
u64 allocate(size_t size, MemoryKind kind);
// Allocates memory that the user asked for, and so must free.
u64 allocate_for_user(size_t size, MemoryKind kind);
void release(u64 address, MemoryKind kind);
void release_all(CUcontext context);
// Returns the memory behind a host or device pointer, after checking that it has `size` bytes.
u8* host_address(u64 address, size_t size, bool must_be_on_device);
// Returns the start and the size of the allocation that holds an address, or zeros.
std::pair<u64, u64> extent_of(u64 address);
// Returns the same for the last allocation that starts at or below an address.
std::pair<u64, u64> extent_below(u64 address);
// Returns the kind of memory at an address, or nothing for pageable host memory.
std::optional<MemoryKind> kind_at(u64 address);
// This maps the start of each managed or pinned allocation to its end.
inline auto& host_visible = *new std::map<u64, u64>;
bool has_registered_memory();
bool is_registered(u64 address);
// Returns false if kernels use no registered memory.
bool upload_registered(std::string& params);
void download_registered();

// client/sanitizer.cpp defines these.
void sanitize_allocation(u64 address, u64 size, bool is_unset);
void sanitize_release(u64 address);
void sanitize_fill(const void* pointer, u64 size);
void report_leaks(CUcontext context);
// Keeps these calls back while a sanitized kernel is running, and then makes them.
void hold_sanitizer(bool is_held);
