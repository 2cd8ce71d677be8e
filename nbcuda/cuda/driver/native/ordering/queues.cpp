// Decides when each piece of work runs. work.h describes the whole.
#include <dirent.h>
#include <signal.h>
#include <unistd.h>

#include <thread>

#include "kernels/interrupts.h"
#include "ordering/work.h"

namespace queues {

constexpr size_t MOST_PENDING = 1024;  // A full queue makes a launch wait on a GPU too.
constexpr size_t MOST_DONE = 256;      // A stream forgets older work, as if the host had waited.
constexpr u32 MOST_AGE = 8;            // A GPU does not keep work waiting for ever either.
constexpr double GRACE_SECONDS = 10;   // Another host thread gets this long to free stuck work.

size_t pending_count;
bool has_pump;

VectorClock everything(CUcontext context = nullptr) {
  VectorClock clock;
  for (CUstream stream : busy_streams)
    if (!context || stream->context == context) clock.raise(stream, last_number);
  return clock;
}

void interleave_others(const Work* running) {
  for (CUstream stream : busy_streams)
    if (Work* first = stream->pending.empty() ? nullptr : stream->pending.front().get())
      first->is_interleaved |= first->has_begun && first != running;
}

void complete(WorkPointer work) {
  CUstream stream = work->stream;
  work->is_done = true;
  if (works_in_background) last_progress = program_seconds();
  set_end_time(*work);
  stream->pending.pop_front(), pending_count--;
  stream->done.push_back(work);
  if (stream->done.size() > MOST_DONE) stream->done.pop_front();
  work->step = nullptr, work->after.clear();
  check_conflicts(work);
}

Progress step(WorkPointer work) {
  Progress progress = Progress::Done;
  if (work->step) {
    suspend_watch();
    if (works_in_background) interleave_others(work.get());
    if (work->has_begun) works_in_background--;
    else plan_checks(*work);
    double start = program_seconds();
    try {
      progress = work->step(*work);
    } catch (const ApiError&) {
      complete(work);
      throw;
    }
    charge(*work, program_seconds() - start);
    work->has_begun = true;
  }
  if (progress == Progress::Done) complete(work);
  else works_in_background++;
  return progress;
}

// Runs the work that a clock covers, in the order of the calls, and goes round any that waits.
Progress run_covered(const VectorClock& goal) {
  std::vector<CUstream> blocked;
  Progress best = Progress::Stuck;
  bool has_run = false;
  for (;;) {
    WorkPointer next;
    for (CUstream stream : busy_streams) {
      if (stream->pending.empty() || std::count(blocked.begin(), blocked.end(), stream)) continue;
      const WorkPointer& first = stream->pending.front();
      auto is_done = [](const WorkPointer& work) { return work->is_done; };
      if (goal.covers(*first) && (!next || first->number < next->number) &&
          std::all_of(first->after.begin(), first->after.end(), is_done))
        next = first;
    }
    if (!next) return blocked.empty() ? Progress::Done : has_run ? Progress::Waiting : best;
    Progress progress = step(next);
    if (progress == Progress::Done) has_run = true;
    else blocked.push_back(next->stream), best = std::max(best, progress);
  }
}

// A GPU's clock gives engines to work as it runs, so there no work is left behind a later call's.
Progress advance_to(const VectorClock& goal) {
  if (gpu_clock) run_covered(everything());
  return run_covered(goal);
}

// While work is in the background, a thread runs whatever becomes ready behind it.
void start_pump() {
  if (std::exchange(has_pump, true)) return;
  std::thread([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    for (bool is_needed = true; is_needed;) {
      usleep(1000);
      guarded("a stream", DRIVER_ERRORS, [&] {
        advance_to(everything());
        has_pump = is_needed = works_in_background;
      });
    }
  }).detach();
}

Progress advance_and_leave(const VectorClock& goal) {
  Progress progress = advance_to(goal);
  if (works_in_background) interleave_others(nullptr), start_pump();
  return progress;
}

bool has_other_host_threads() {
  DIR* tasks = opendir("/proc/self/task");
  size_t count = 0;
  for (dirent* task; tasks && (task = readdir(tasks));) count += task->d_name[0] != '.';
  if (tasks) closedir(tasks);
  return count > 1 + has_pump + nbcuda_thread_count();
}

// If the work waits for something, all other work runs, and other threads may call in.
void finish_to(const VectorClock& goal) {
  if ((gpu_clock ? advance_and_leave(goal) : advance_to(goal)) == Progress::Done) return;
  InterruptWatch interrupts;
  for (double start = program_seconds(); advance_to(goal) != Progress::Done;) {
    // On a busy machine a poll of stuck work can time out as Waiting, so that is no progress.
    bool is_stuck = advance_to(everything()) == Progress::Stuck;
    double idle_seconds = program_seconds() - std::max(start, last_progress);
    if (is_stuck && (!has_other_host_threads() || idle_seconds > GRACE_SECONDS)) {
      for (CUstream stream : busy_streams)
        if (!stream->pending.empty())
          stream->pending.front()->is_deadlocked = stream->pending.front()->has_begun;
    }
    if (has_other_host_threads()) interleave_others(nullptr);
    ApiLock::release_for([] { usleep(500); });
  }
  if (works_in_background) interleave_others(nullptr), start_pump();
}

void acquire_to(const VectorClock& clock) {
  for (CUstream stream : busy_streams)
    for (; !stream->done.empty() && clock.covers(*stream->done.front()); stream->done.pop_front())
      wait_until(stream->done.front()->ended_at);
  auto is_idle = [](CUstream stream) { return stream->pending.empty() && stream->done.empty(); };
  busy_streams.erase(std::remove_if(busy_streams.begin(), busy_streams.end(), is_idle),
                     busy_streams.end());
  suspend_watch();
}

void wait_for(const VectorClock& goal) {
  finish_to(goal);
  acquire_to(goal);
  VectorClock old;
  for (CUstream stream : busy_streams)
    if (!stream->pending.empty() && ++stream->pending.front()->age > MOST_AGE)
      old.join(stream->pending.back()->clock);
  if (pending_count) advance_and_leave(old);
}

// Work that is left at the exit still runs, so that its faults, output and conflicts are reported.
void run_the_rest() {
  guarded("exit", DRIVER_ERRORS, [] { check_initialised(), advance_to(everything()); });
}

}  // namespace queues

u64 VectorClock::operator[](CUstream stream) const {
  for (const auto& [known, number] : entries)
    if (known == stream) return number;
  return 0;
}

void VectorClock::raise(CUstream stream, u64 number) {
  for (auto& [known, latest] : entries)
    if (known == stream) return void(latest = std::max(latest, number));
  entries.emplace_back(stream, number);
}

// A stream that has no work left is left out, so that clocks stay short.
void VectorClock::join(const VectorClock& other) {
  for (const auto& [stream, number] : other.entries)
    if (!stream->pending.empty() || !stream->done.empty()) raise(stream, number);
}

bool VectorClock::covers(const Work& work) const { return work.number <= (*this)[work.stream]; }

WorkPointer add_work(CUstream stream, Operation operation, std::vector<WorkPointer> after) {
  [[maybe_unused]] static int is_registered = atexit(queues::run_the_rest);
  auto work = std::make_shared<Work>(Work{std::move(operation), stream, ++last_number});
  if (stream->last) after.push_back(stream->last);
  for (const WorkPointer& earlier : after) work->clock.join(earlier->clock);
  work->clock.raise(stream, work->number);
  work->after = std::move(after), work->queued_at = queue_time(*work);
  find_earlier_rivals(*work);
  if (work->may_start_early && stream->last) find_prerequisite(*work, stream->last);
  if (!std::count(busy_streams.begin(), busy_streams.end(), stream)) busy_streams.push_back(stream);
  stream->pending.push_back(stream->last = work), queues::pending_count++;
  // In Python, a launch that takes its time at once is easier to follow and to interrupt.
  bool is_due = work->must_not_be_late || is_interpreter() || !can_watch(*work);
  if (is_due && !setup().is_lazy) advance(*work);
  else watch(*work);
  if (queues::pending_count > queues::MOST_PENDING) {
    VectorClock older_half;
    for (CUstream busy : busy_streams)
      if (!busy->pending.empty()) older_half.join(busy->pending[busy->pending.size() / 2]->clock);
    queues::finish_to(older_half);
  }
  return work;
}

Progress advance(const Work& work) { return queues::advance_and_leave(work.clock); }
void finish(const Work& work) { queues::finish_to(work.clock); }
void acquire(const Work& work) { queues::acquire_to(work.clock); }

bool waits_for_device(const Work& work) {
  for (CUstream stream : busy_streams)
    for (const WorkPointer& other : stream->pending)
      if (other->step && work.clock.covers(*other)) return true;
  return false;
}

void end_wait(CUcontext context) {
  flush_kernel_output();
  if (context->pending_fault) context->sticky_fault = context->pending_fault;
  check_sticky_fault(context);
}

void finish(CUcontext context) { queues::wait_for(queues::everything(context)); }
void synchronise(CUcontext context) { finish(context), end_wait(context); }

void synchronise(const WorkPointer& work) {
  queues::wait_for(work->clock);
  wait_until(work->ended_at);
  end_wait(work->stream->context);
}

void query(const WorkPointer& work) {
  // A program may record a new event for each query, so the oldest work counts the queries.
  Work* oldest = nullptr;
  for (CUstream stream : busy_streams)
    for (const WorkPointer& other : stream->pending)
      if (other->step && work->clock.covers(*other) && (!oldest || other->number < oldest->number))
        oldest = other.get();
  bool is_ready = !oldest || (oldest->queries++ && advance(*work) == Progress::Done);
  require(is_ready, "", CUDA_ERROR_NOT_READY);
  synchronise(work);
}
