// Runs a kernel, and reports what the engine and the tools found.
#include "kernels/running.h"

#include <dlfcn.h>

#include "client/tools.h"
#include "kernels/interrupts.h"

namespace {

constexpr u32 POLL_MILLISECONDS = 50, PATIENCE_MILLISECONDS = 5000;
// A kernel that may only be waiting for its own blocks is set aside after this many polls.
constexpr u32 SPINNING_POLLS = 20;

Launch launch_of(const msg::KernelCode& code, const std::string& params) {
  Launch launch = *reinterpret_cast<const Launch*>(code.launch.data());
  launch.params = reinterpret_cast<const u8*>(params.data());
  launch.params_size = params.size();
  launch.variables = code.variable_addresses.data();
  launch.shared_arrays = reinterpret_cast<const SharedArray*>(code.shared_arrays.data());
  return launch;
}

// Finds where the allocation ends that each word of a launch's parameters points into.
std::vector<u64> allocation_ends(const std::string& params) {
  std::vector<u64> ends;
  for (size_t at = 0; at + sizeof(u64) <= params.size(); at += sizeof(u64)) {
    auto [begin, size] = extent_of(*reinterpret_cast<const u64*>(&params[at]));
    ends.push_back(begin + size);
  }
  return ends;
}

void begin_profile(const msg::ProfilerSetup& setup) {
  profiler().call("nbcuda_counters_begin", setup.tables.data(), setup.counters);
  for (size_t i = 0; i < setup.followed_blocks.size(); i++)
    profiler().call("nbcuda_counters_follow", setup.followed_blocks[i], setup.followed_axes[i]);
}

void claim_engine() {
  // The caller may hold Python's lock, without which a launch of another thread can never end.
  require(nbcuda_claim(PATIENCE_MILLISECONDS), "another thread is running a kernel on the engine",
          CUDA_ERROR_DEVICE_UNAVAILABLE);
}

}  // namespace

void load_code(msg::KernelCode& code) {
  sanitizer(), profiler();  // A kernel with probes links against one of these libraries.
  static auto& loaded = *new std::map<std::string, void*>;
  static std::mutex loading;
  std::lock_guard lock(loading);
  void*& kernel = loaded[code.path];
  if (!kernel && !(kernel = nbcuda_load_kernel(code.path.c_str())))
    throw ApiError{CUDA_ERROR_SHARED_OBJECT_INIT_FAILED, nbcuda_load_problem()};
  reinterpret_cast<Launch*>(code.launch.data())->kernel =
      reinterpret_cast<decltype(Launch::kernel)>(kernel);
}

ConfigKey key_of(const msg::LaunchConfig& config) {
  const auto& [grid, block, shared, is_cooperative, cluster, needs_portable] = config;
  auto [x, y, z] = cluster.value_or(msg::Grid{});
  return {grid.x, grid.y,         grid.z, block.x, block.y, block.z,
          shared, is_cooperative, x,      y,       z,       needs_portable};
}

// Returns the optimised code, with no tool's probes.
const msg::KernelCode& KernelRun::other_code(CUfunction function, bool records_footprint) {
  auto& known = function->other_codes[{key_of(config), records_footprint}];
  if (!known) {
    Dl_info own;  // The probes that record a footprint are the driver's own functions.
    dladdr((void*)load_code, &own);
    dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    auto code = ask(msg::GetCode{function->id(), config, records_footprint});
    load_code(code);
    known = std::make_shared<msg::KernelCode>(std::move(code));
  }
  return *other_codes.emplace_back(known);
}

void KernelRun::begin(Work& work) {
  // The tools follow one launch at a time, so a launch beside a waiting one goes without.
  bool is_alone = !works_in_background;
  has_tools = is_alone && (sanitizer() || prepared->profiler);
  work.needs_footprint &= is_alone;
  records_footprint = work.needs_footprint && !has_tools;
  bool has_mirrors = upload_registered(params);
  if (setup().is_debugged)
    offer_snapshot({work.function->id(), config, params, allocation_ends(params)});
  const msg::KernelCode* code = &prepared->code;
  if (records_footprint || (!is_alone && (sanitizer() || prepared->profiler)))
    code = &other_code(work.function, records_footprint);
  Launch launch = launch_of(*code, params);
  launch.may_wait = !has_mirrors;  // The host cannot reach the copies of registered memory.
  if (sanitizer() && has_tools && (work.needs_footprint || prepared->optimised)) {
    const auto& again =
        work.needs_footprint ? other_code(work.function, true) : *prepared->optimised;
    optimised = std::make_shared<OptimisedRun>(launch_of(again, params),
                                               work.needs_footprint ? &work : nullptr, launch);
  }
  claim_engine();
  if (records_footprint) begin_footprint(work.is_for_host_only, bool(work.prerequisite));
  if (has_tools) sanitizer().call("nbcuda_sanitizer_begin", &launch, u64(0));
  if (has_tools && prepared->profiler) begin_profile(*prepared->profiler);
  if (has_tools) hold_sanitizer(true);
  else
    for (const Range& range : work.reach.writes)
      sanitize_fill((void*)range.begin, extent_of(range.begin).second);
  if (nbcuda_start(&launch)) return;
  Outcome unused;
  nbcuda_finish(&unused);
  throw ApiError{CUDA_ERROR_OPERATING_SYSTEM, "no thread can be started"};
}

Progress KernelRun::wait(Work& work) {
  if (!work.has_begun && nbcuda_wait(1)) return Progress::Done;
  InterruptWatch interrupts;
  for (u32 spinning = 0; !interrupts.has_fired;) {
    bool is_brief = work.has_begun && !work.is_deadlocked;
    Activity activity = nbcuda_observe(is_brief ? 1 : POLL_MILLISECONDS, !work.is_deadlocked);
    if (activity == Activity::Finished) return Progress::Done;
    if (work.is_deadlocked) continue;
    if (activity == Activity::StillStuck) return Progress::Stuck;
    if (activity == Activity::Stuck) last_progress = program_seconds();
    spinning = activity == Activity::Running ? 0 : spinning + 1;
    if (is_brief || activity == Activity::Stuck || spinning > SPINNING_POLLS)
      return Progress::Waiting;
  }
  Outcome unused;
  nbcuda_finish(&unused);
  if (has_tools) sanitizer().call("nbcuda_sanitizer_end", false, false), hold_sanitizer(false);
  throw ApiError{CUDA_ERROR_LAUNCH_TIMEOUT, "an interrupt stopped the kernel part way"};
}

Progress KernelRun::operator()(Work& work) {
  CUcontext context = work.stream->context;
  if (work.has_begun) claim_engine(), nbcuda_resume(set_aside);
  else if (context->pending_fault) return Progress::Done;
  else begin(work);
  // After a fault in the context, a kernel that waits would wait for ever.
  Progress progress = context->pending_fault ? Progress::Done : wait(work);
  if (progress != Progress::Done) return set_aside = nbcuda_set_aside(), progress;
  Outcome outcome;
  nbcuda_finish(&outcome);
  if (context->pending_fault) outcome.fault = {};
  download_registered();
  flush_kernel_output();
  kernel_output.assign(outcome.output, outcome.output_size);
  if (outcome.output_truncated) ask(msg::ReportTruncatedOutput{});
  if (records_footprint) work.footprint = end_footprint();
  report(work, outcome);
  return Progress::Done;
}

void KernelRun::report(Work& work, Outcome outcome) {
  CUcontext context = work.stream->context;
  bool is_complete = outcome.fault.kind == FaultKind::None && !context->pending_fault;
  bool has_error = !is_complete;
  std::vector<u64> ends;  // Most launches have nothing to report, so these are found on demand.
  auto record = [&]() -> msg::LaunchRecord {
    return {work.function->id(), config, params, ends = allocation_ends(params)};
  };
  if (has_tools) {
    sanitizer().call("nbcuda_sanitizer_end", is_complete, false);
    if (auto* found = sanitizer().call<const char*>("nbcuda_sanitizer_report"); found && *found) {
      has_error = ask(msg::ReportFindings{record(), found});
      if (optimised && is_complete && !has_error && !work.is_interleaved) {
        msg::NextReplay next = ask(msg::PlanReplays{record(), {found, kernel_output, ""}});
        while (next.variation) next = ask(msg::ReportReplay{optimised->replay(*next.variation)});
        has_error = next.has_errors;
      }
    }
    hold_sanitizer(false);
  }
  if (has_tools && prepared->profiler) {
    u64 size;
    const char* counts = profiler().call<const char*>("nbcuda_counters_report", &size);
    if (is_complete) ask(msg::ReportCounts{record(), {counts, size}});
  }
  if (profiler()) ask(msg::ReportLaunch{work.function->id(), config});
  // In the copy of the process, nothing would free a kernel that waits for the host or a stream.
  if (optimised && is_complete && !has_error && !work.is_interleaved)
    outcome.fault = optimised->run();
  optimised.reset();
  if (outcome.fault.kind == FaultKind::None) return;
  std::string_view fault(reinterpret_cast<char*>(&outcome.fault), sizeof outcome.fault);
  auto [begin, size] = extent_below(outcome.fault.address);
  msg::FaultInfo info =
      ask(msg::ReportFault{record(), fault, /*is_optimised=*/is_complete, begin, size});
  context->pending_fault = info.status, context->fault_reason = info.reason;
  has_unread_failure = true;
}
