// Streams are queues of work, which runs as late as CUDA allows, so that a missing wait shows.
//
// After `k<<<1, 32>>>(managed)` nothing has run yet. The kernel runs when the host waits for it. If
// the host reads `managed[0]` first, watch.cpp notes that, the kernel then runs with probes that
// record its footprint, and conflicts.cpp reports the read if the kernel did write there.
#pragma once
#include <deque>
#include <functional>
#include <memory>

#include "driver.h"
#include "ordering/footprint.h"

// Work that is Waiting or Stuck goes on in the background. Only other work or the host can free
// work that is Stuck.
enum class Progress { Stuck, Waiting, Done };

struct Capture;
struct Work;
using WorkPointer = std::shared_ptr<Work>;

// An Operation is what a call asks a stream to do. One with no `step` only marks a place.
struct Operation {
  const char* kind = "";  // This is "kernel", "callback", "allocation", "free", or the kind of a
                          // msg::ReportTransfer.
  std::function<Progress(Work&)> step;  // This begins the operation, or goes on with it.
  Footprint reach;      // The operation may touch this memory. For a copy, this is exact.
  CUfunction function;  // A launch is of this kernel.
  bool
      must_not_be_late;  // The host could see the operation's effects in ways that are not watched.
  RawStack stack;
  bool is_pageable;  // A copy is to or from pageable memory, which a GPU reaches more slowly.
  bool is_peer;      // A copy is from one device to another.
  std::vector<CUlaunchAttribute> attributes;  // A graph's node keeps these through changes.
  // The kernel may start before the one before it has ended, by programmatic dependent launch.
  bool may_start_early;
};

// A VectorClock has, for each stream, the number of its latest work that something comes after.
class VectorClock {
 public:
  u64 operator[](CUstream stream) const;
  void raise(CUstream stream, u64 number);
  void join(const VectorClock& other);
  bool covers(const Work& work) const;

 private:
  std::vector<std::pair<CUstream, u64>> entries;
};

// Work is an operation in a stream.
struct Work : Operation {
  CUstream stream;
  u64 number;  // All work is numbered in the order of the calls, from 1.
  std::vector<WorkPointer> after;
  VectorClock clock;
  bool has_begun, is_done;
  bool is_interleaved;  // Other work or the host has run since this began.
  bool is_deadlocked;   // Nothing is left that could free this, so its next step must end it.
  u32 age, queries;     // The host has waited for other work, and asked for this, so many times.
  double queued_at, seconds, ended_at;

  bool needs_footprint, is_for_host_only;
  std::optional<Footprint> footprint;
  std::vector<WorkPointer> rivals;  // These ran first, although nothing orders them with this.
  // What a kernel does before `griddepcontrol.wait` is compared with its prerequisite's writes.
  WorkPointer prerequisite;
  bool is_prerequisite;
};

struct CUstream_st {
  CUcontext context;
  unsigned flags;
  int priority;
  std::deque<WorkPointer> pending, done;  // Work leaves `done` once the host has waited for it.
  WorkPointer last;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> captured;  // The next node that the stream captures comes after these.
  CUgraphNode last_captured;
};

// streams.cpp defines these.
CUstream stream_of(CUstream handle);
// Tells whether the program has any stream beside the legacy default stream.
bool has_streams();
// Adds an operation to a stream, with the order that the default stream implies. The result is null
// if the stream is capturing.
WorkPointer enqueue(CUstream stream, Operation operation, WorkPointer after = nullptr);

// queues.cpp defines these.
inline auto& busy_streams = *new std::vector<CUstream>;  // These have pending or done work.
inline u64 last_number;
inline u32 works_in_background;
// While work was in the background, some work last ended or came to a new stall at this time.
inline double last_progress;
WorkPointer add_work(CUstream stream, Operation operation, std::vector<WorkPointer> after);
// Runs some work and all that it comes after, as far as that goes without a wait.
Progress advance(const Work& work);
// Runs some work and all that it comes after, but does not count as the host's wait for it.
void finish(const Work& work);
// The host knows from now on that some work, and all that it comes after, is done.
void acquire(const Work& work);
// Tells whether any copy or kernel that some work comes after has yet to run.
bool waits_for_device(const Work& work);
// Each of these is a wait of the host's. It shows what kernels have printed, and reports a fault.
void synchronise(const WorkPointer& work);
void synchronise(CUstream stream);
// Answers a query. Work that is not ready when first asked about is run when asked about again.
void query(const WorkPointer& work);

// graphs/capturing.cpp defines these.
void capture(CUstream stream, Operation operation);
// Fails a call that would run or wait for work in a stream that is capturing, or behind one.
void check_not_capturing(CUstream stream);

// memory/peers.cpp defines these.
bool may_use_other_device(const Work& work);
// Makes it a fault that a kernel's footprint is on a device to which it has no access.
void check_peer_access(const Work& work);

// clock.cpp defines these.
double host_time();
// Returns the time at which the host has queued some work. A call pays for that only once.
double queue_time(const Work& work);
// Takes the time that the host's thread has spent on the device's work off the host's clock.
void charge(Work& work, double seconds);
void set_end_time(Work& work);
void wait_until(double time);
// Does what `acquire` does, for a callback. The program's own threads lose no time by it.
void acquire_in_passing(const Work& work);

// conflicts.cpp defines these.
void find_earlier_rivals(Work& work);
// Decides whether to check a kernel against the work before it in its stream.
void find_prerequisite(Work& work, const WorkPointer& earlier);
// Decides, just before some work begins, whether it is to record its footprint.
void plan_checks(Work& work);
void check_conflicts(const WorkPointer& work);
void report_conflict(const Work& work, const Range& range, bool is_write, const msg::Party& other,
                     u64 address, bool is_early = false);

// watch.cpp defines these.
// Tells whether the host's own accesses to some work's memory can be seen, or there is none.
bool can_watch(const Work& work);
void watch(const Work& work);
// Lets the engine use the host's memory, until update_watch.
void suspend_watch();
bool host_may_have_touched(const Work& work);
void check_host_accesses(Work& work);
