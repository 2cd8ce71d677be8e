// The scheduler of one block, whose warps take turns on one host thread.
//
// Where it can, a kernel's own code loops over the warps, a barrier region at a time. Otherwise a
// warp is a coroutine with a stack of its own. When some of its lanes must wait while others can go
// on (at a barrier, a *.sync or in a spin loop), the warp becomes two warp splits. Its stack is
// copied, the call returns once in each copy, and Warp::owned says which lanes are running.
//
// In `if (lane < 16) __syncwarp(0xffff); else f();`, lanes 0 to 15 wait in one split while the
// other split calls f(). Splits never merge. The splits of a warp share the addresses of one stack,
// so only one of them is resident there, and the others' frames wait in `saved_stacks`.
#pragma once
#include <memory>
#include <unordered_map>
#include <vector>

#include "core.h"
#include "scheduler/stack.h"

// A Turn is the result of letting a block run. A block returns unfinished only while some of its
// threads poll memory.
enum class Turn : u32 {
  Deadlocked,  // The threads will wait for ever, unless another block of their cluster acts.
  Stuck,       // The threads will poll for ever, unless another block writes.
  Spinning,    // Only polling loops ran.
  Busy,
  Finished,
};

// An Arrival describes the lanes of one warp that reach a block's barrier together.
struct Arrival {
  u32 site, mask, id;
  u32 count;  // The barrier waits for this many threads, or for all if this is 0.
  u32 votes;
  bool waits;
};

constexpr u32 WARPGROUP = 4;  // A warpgroup has this many warps.

// WarpWaits says what a warp's lanes wait for, apart from the block's own barriers.
struct WarpWaits {
  u32 at_cluster_barrier, may_wait_for_cluster;
  u32 at_wgmma;     // In a warpgroup's first warp, this counts the threads at the instruction.
  u32 wgmma_site;   // This is that instruction.
  u32 at_mbarrier;  // These lanes' last test of an mbarrier failed.
  u32 mbarriers[WARP_SIZE];  // Each of those lanes tested the mbarrier at this address.
  // `setmaxnreg` has added this many registers to each thread. It waits at `registers_site` while
  // it lacks some.
  s32 gained_registers;
  u32 lacked_registers, registers_site;
};

class Cluster;
struct Warpgroup;
struct WarpgroupDeleter {
  void operator()(Warpgroup* group) const;
};

class Block {
 public:
  void prepare();
  void begin(u64 index);
  Turn run();
  void report_stuck();
  u64 index = 0;
  // In one run(), the block may end and become each later block whose index is below this.
  u64 goes_on_below = 0;
  bool wrote;  // An atomic operation has changed memory in this turn.
  // Unless this count is 0, the block stops when it has come to that many pauses. Its turn then
  // goes on at the next run().
  u32 pauses_to_stop = 0;
  bool is_paused = false;
  bool has_faulted;
  const Launch* launch;

  Cluster* cluster;
  u32 rank;
  bool advanced = false;   // An mbarrier, a warpgroup or the cluster has ended a wait in this lap.
  bool uses_waits = true;  // The next block must clear `mbarriers` and `waits`.
  std::unordered_map<u32, Mbarrier> mbarriers;  // The key is an offset in shared memory.
  WarpWaits waits[MAX_WARPS];
  std::unique_ptr<Warpgroup, WarpgroupDeleter> warpgroups[MAX_WARPS / WARPGROUP];

  WarpWaits& waits_of(const Warp* warp) { return uses_waits = true, waits[warp->index]; }
  u64 grid_barrier() const { return warps[0].grid_barrier; }
  const Region* array_at(u32 offset) const;
  template <class Condition>
  bool await(Warp* warp, u32 site, u32 mask, Condition holds);

  // barriers.cpp defines these methods, for the cluster.
  void see(const Block& peer);
  bool is_at_cluster_barrier() const;
  void list_mbarrier_waits(std::vector<MbarrierWait>& found) const;
  bool report_register_wait();
  bool report_broken_warpgroup();
  s32 spare_registers() const;

  Block* attend(const Warp* warp);
  Warp* end_region(Warp* warp, u32 site, u32 mask);
  void sync(Warp* warp, u32 site, u32 mask);
  u64 barrier(Arrival arrival);
  void sync_warp(u32 site, u32 mask, const u32* members, u32* values);
  void yield(u32 site, u32 mask, Turn progress);
  void keep_step(u32 site);
  void pause();
  [[noreturn]] void abandon();

 private:
  // A block begins in the cheapest mode, and moves on when its warps need more.
  enum class Mode {
    Serial,   // No warp has had to wait, so the warps run one after another on one stack.
    Loops,    // The kernel's own code takes the warps in a ring, still on one stack.
    Ring,     // Whole warps hand over in a ring, and one lap is one __syncthreads().
    General,  // Any split may wait for anything, and the ready ones run in round-robin order.
  };
  enum class State { Ready, AtBarrier, Arriving, AtWarpSync, Done };

  struct alignas(64) WarpSplit {
    void* sp;
    WarpSplit *follower, *leader;  // These are the next and the previous warp in the ring.
    Warp* warp;
    const Call* call;
    u32 stack, lanes;
    State state;
    u32 site;
    u32 awaited;  // This is a barrier's number, or the member mask of a *.sync.
    u64 counts;   // The barrier leaves the result of nbcuda_barrier here.
    u32 values[WARP_SIZE];
  };

  struct Barrier {
    u32 lanes[MAX_WARPS];  // These lanes have arrived, while the rest of their warp has not.
    u32 warps, count, expected, threads, votes;
  };

  // block.cpp defines these methods.
  static void run_kernel(Block* block);
  void become(u64 index);
  Warp* go_on();
  bool map(u32 stack);
  void bind(u32 warp);
  u32 stack_for(u32 warp) const;
  void enter_loops();
  void enter_ring();
  void enter_general();
  void sync_first(u32 site);
  void sync_slowly(u32 site, u32 mask);
  void hand_over(u32 site);
  void finish();
  void idle(u32 site);
  bool split_warp(u32 mask);
  void wait(State state, u32 site, u32 awaited);
  WarpSplit* pick();
  void save(WarpSplit* split);
  void restore(WarpSplit* split);
  void report_wait(const WarpSplit* split, Fault fault);

  // barriers.cpp defines these methods.
  void arrive(WarpSplit* split, Arrival arrival);
  void release_barriers(const Warp* warp);
  bool release_warp_syncs();

  Mode mode;
  WarpSplit *running, *next, *forked;
  void* host_sp;  // The warps' stacks are copied while the host thread is on its own stack.
  Turn turn;
  bool has_yielded;
  u32 warp_count, split_count, warp_syncs, live_warps, open_barriers;
  u32 mapped_stacks;  // This many stacks have the size that the launch asks for.
  u32 full_masks[MAX_WARPS];
  Stack stacks[MAX_WARPS];
  WarpSplit* residents[MAX_WARPS];
  std::vector<u8> shared, params;
  std::vector<std::vector<u8>> saved_stacks;
  Barrier barriers[BARRIERS];
  Warp warps[MAX_WARPS];
  Region shared_regions[SHARED_SLOTS];
  WarpSplit splits[MAX_WARPS * WARP_SIZE];  // Warp w begins as split w.
};

// The kernel's loops go from warp to warp unseen, so each call that may wait first says which runs.
inline Block* Block::attend(const Warp* warp) {
  if (mode <= Mode::Loops) running = residents[0] = &splits[warp->index];
  return this;
}

// Returns the block's own shared array that has an offset in it, or null.
inline const Region* Block::array_at(u32 offset) const {
  for (u32 slot = PARAMS_SLOT + 1; slot < launch->shared_slots; slot++)
    if (const Region& array = shared_regions[slot];
        offset - shared_offset(array.begin) < array.size)
      return &array;
  return nullptr;
}

// Lets the cluster's other threads run until a condition holds, which only they can bring about.
// The result is false in a new warp split, which has the lanes that do not wait.
template <class Condition>
bool Block::await(Warp* warp, u32 site, u32 mask, Condition holds) {
  if (holds()) return true;
  if (!attend(warp)->split_warp(mask)) return false;
  turn = Turn::Busy;
  waits_of(warp).at_mbarrier &= ~mask;
  do idle(site);
  while (!holds());
  turn = Turn::Busy;
  return true;
}
