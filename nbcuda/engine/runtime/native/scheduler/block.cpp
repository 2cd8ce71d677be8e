// Starting, switching, splitting and ending a block's warps. block.h explains the design.
#include "scheduler/block.h"

#include <algorithm>
#include <utility>

#include "memory/access.h"
#include "scheduler/pool.h"

// Sets up what all the blocks of the current launch have in common.
void Block::prepare() {
  launch = &pool->launch;
  mapped_stacks = 0;
  // All ones is NaN as a float and -1 as an int, so a read of unwritten memory shows.
  shared.assign(OVERREAD + launch->shared_size + 64 + OVERREAD, 0xff);
  u8* aligned = shared.data() + OVERREAD + -reinterpret_cast<u64>(shared.data()) % 64;
  params.assign(OVERREAD + launch->params_size + OVERREAD, 0);
  u8* own_params = params.data() + OVERREAD;
  std::copy_n(launch->params, launch->params_size, own_params);
  memset(shared_regions, 0, sizeof shared_regions);
  shared_regions[PARAMS_SLOT] = {launch->params_address, launch->params_size, own_params};
  for (u32 i = 0; i < launch->shared_array_count; i++) {
    auto [address, offset, size] = launch->shared_arrays[i];
    shared_regions[address >> SHARED_SHIFT] = {address, size, aligned + offset};
  }

  const u32* shape = launch->block;
  u32 threads = shape[0] * shape[1] * shape[2];
  warp_count = (threads + WARP_SIZE - 1) / WARP_SIZE;
  for (u32 w = 0; w < warp_count; w++) {
    Warp& warp = warps[w];
    for (u32 lane = 0; lane < WARP_SIZE; lane++) {
      u32 thread = w * WARP_SIZE + lane;
      // In a 1-D block the unused lanes go on counting, which keeps threadIdx.x affine.
      u32 width = threads == shape[0] ? ~0u : shape[0];
      warp.tid[0][lane] = thread % width;
      warp.tid[1][lane] = thread / width % shape[1];
      warp.tid[2][lane] = thread / width / shape[1];
    }
    memcpy(warp.ntid, shape, sizeof warp.ntid);
    memcpy(warp.nctaid, launch->grid, sizeof warp.nctaid);
    memcpy(warp.cluster, launch->cluster, sizeof warp.cluster);
    warp.is_explicit_cluster = launch->is_explicit_cluster;
    warp.index = w;
    warp.saved_size = 0;
    warp.dynamic_shared = launch->dynamic_shared;
    warp.params = own_params;
    warp.variables = launch->variables;
    warp.global_regions = global_regions();
    warp.shared_regions = shared_regions;
    warp.grid_barrier = pool->grid_barrier;
    warp.stop = reinterpret_cast<const u32*>(&pool->stop);
    warp.block = this;
    u32 left = threads - w * WARP_SIZE;
    full_masks[w] = left >= WARP_SIZE ? ~0u : (1u << left) - 1;
  }
}

// Makes this the block with an index, none of whose warps has started.
inline void Block::become(u64 block_index) {
  index = block_index;
  const u32* grid = launch->grid;
  u64 row = index < grid[0] ? 0 : index / grid[0];
  u32 layer = row < grid[1] ? 0 : row / grid[1];
  u32 x = index - row * grid[0], y = row - u64(layer) * grid[1];
  for (u32 w = 0, count = warp_count; w < count; w++) {
    Warp& warp = warps[w];
    warp.ctaid[0] = x, warp.ctaid[1] = y, warp.ctaid[2] = layer;
    warp.alive = full_masks[w], warp.resume = 0;
  }
  if (__builtin_expect(uses_waits, 0))
    mbarriers.clear(), memset(waits, 0, sizeof waits), uses_waits = false;
}

void Block::begin(u64 block_index) {
  become(block_index);
  mode = Mode::Serial;
  goes_on_below = 0;
  forked = next = nullptr;
  has_faulted = is_paused = false;
  if (!map(0)) return;
  for (u32 w = 0; w < warp_count; w++) bind(w);
  next = residents[0] = &splits[0];
  next->sp = stacks[0].prepare(run_kernel, this);
}

// Runs the block until it ends, or until every split has had a turn and one of them has yielded.
Turn Block::run() {
  if (!std::exchange(is_paused, false)) {
    turn = mode <= Mode::Loops ? Turn::Busy : Turn::Deadlocked;
    has_yielded = wrote = false;
  }
  while (next) {
    if (WarpSplit*& resident = residents[next->stack]; resident != next) {
      if (resident->state != State::Done) save(resident);
      restore(next);
      resident = next;
    }
    running = next;
    running->warp->owned = running->lanes;
    running->warp->call = running->call;
    nbcuda_switch(&host_sp, &running->sp);
    if (is_paused) return Turn::Busy;
    if (forked) {
      forked->sp = running->sp;
      save(forked);
      forked = nullptr;
    } else if (next && next <= running && has_yielded) {  // Each split has had its turn.
      return wrote ? std::max(turn, Turn::Spinning) : turn;
    }
  }
  return Turn::Finished;
}

// Copies out what the splits of a warp take turns to use: the stack, and the saved registers.
void Block::save(WarpSplit* split) {
  saved_stacks.resize(std::max<size_t>(saved_stacks.size(), split_count));
  std::vector<u8>& copy = saved_stacks[split - splits];
  copy.assign(static_cast<u8*>(split->sp), stacks[split->stack].top);
  copy.insert(copy.end(), split->warp->saved, split->warp->saved + split->warp->saved_size);
}

void Block::restore(WarpSplit* split) {
  const std::vector<u8>& copy = saved_stacks[split - splits];
  auto registers = copy.begin() + (stacks[split->stack].top - static_cast<u8*>(split->sp));
  std::copy(copy.begin(), registers, static_cast<u8*>(split->sp));
  std::copy(registers, copy.end(), split->warp->saved);
}

inline bool Block::map(u32 stack) {
  if (stack < mapped_stacks) return true;
  if (stacks[stack].map(stack, *launch)) return mapped_stacks = stack + 1, true;
  record_fault(index, {FaultKind::OutOfMemory});
  has_faulted = true;
  return false;
}

// Readies a warp for the first mode, in which all the warps have stack 0 and its local memory.
inline void Block::bind(u32 number) {
  WarpSplit* split = &splits[number];
  Warp* warp = split->warp = &warps[number];
  split->stack = 0;
  split->state = State::Ready;
  split->lanes = warp->owned = full_masks[number];
  split->call = warp->call = nullptr;
  warp->local = stacks[0].local;
  warp->stack_limit = stacks[0].limit;
  warp->follower = nullptr;
  warp->successor = number + 1 < warp_count ? warp + 1 : nullptr;
}

// Returns the first warp that has not ended. Once all have, the coroutine runs the next block too
// if it may, since a return to the worker would cost as much as a short kernel's block does.
inline Warp* Block::go_on() {
  for (u32 w = 0; mode == Mode::Loops && w < warp_count; w++)
    if (warps[w].alive) return &warps[w];
  if (index + 1 >= goes_on_below || pool->stop || index >= pool->faulty_block) abandon();
  become(index + 1);
  return warps;
}

// Every warp's coroutine starts here. In the first two modes, one coroutine runs all the warps.
void Block::run_kernel(Block* block) {
  auto kernel = block->launch->kernel;
  for (Warp* warp = block->running->warp;;) {
    warp = kernel(warp, warp->alive, 0);
    if (block->mode > Mode::Loops) return block->finish();
    warp = warp->successor ?: block->go_on();
    block->attend(warp);
  }
}

void Block::finish() {
  WarpSplit* ended = running;
  ended->warp->alive &= ~ended->warp->owned;
  ended->state = State::Done;
  if (mode == Mode::General) {
    if (!ended->warp->alive) live_warps &= ~(1u << ended->warp->index);
    turn = Turn::Busy;
    return wait(State::Done, 0, 0);
  }
  if (ended->follower == ended) abandon();
  running = ended->leader->follower = ended->follower;
  running->leader = ended->leader;
  nbcuda_switch(&ended->sp, &running->sp);
}

// Returns a stack for a warp, such that the running warp has stack 0, which it is on.
inline u32 Block::stack_for(u32 number) const {
  u32 own = running - splits;
  return number == own ? 0 : number ?: own;
}

// Gives each warp local memory of its own, and a follower. Later blocks keep both.
void Block::enter_loops() {
  for (u32 stack = mapped_stacks; stack < warp_count; stack++)
    if (!map(stack)) abandon();
  for (u32 w = 0; w < warp_count; w++) {
    warps[w].local = stacks[stack_for(w)].local;
    warps[w].follower = warps[w].successor ?: warps;
  }
  mode = Mode::Loops;
}

// Makes each other warp a coroutine, which will go on from the barrier at which the warp stopped.
void Block::enter_ring() {
  if (mode == Mode::Serial) enter_loops();
  WarpSplit* last = running;
  for (u32 count = 0, w = running - splits; count < warp_count; count++) {
    w = w + 1 < warp_count ? w + 1 : 0;
    WarpSplit* split = &splits[w];
    Warp& warp = warps[w];
    warp.follower = warp.successor = nullptr;
    split->stack = stack_for(w);
    residents[split->stack] = split;
    if (!warp.alive) {
      split->state = State::Done;
      continue;
    }
    split->site = warp.resume;
    warp.stack_limit = stacks[split->stack].limit;
    if (split != running) split->sp = stacks[split->stack].prepare(run_kernel, this);
    split->leader = last;
    last = last->follower = split;
  }
  mode = Mode::Ring;
}

// Returns the warp that goes on, once one has saved its registers at a barrier but has no follower.
Warp* Block::end_region(Warp* warp, u32 site, u32 mask) {
  if (mode == Mode::Serial) return attend(warp)->enter_loops(), warp->follower;
  sync(warp, site, mask);
  warp->resume = site;  // Another split of the warp may have come to another barrier meanwhile.
  return warp;
}

// Leaves the ring. There, the warps before the running warp are at the barrier, and the rest are
// not.
void Block::enter_general() {
  if (mode == Mode::General) return;
  if (mode != Mode::Ring) enter_ring();
  mode = Mode::General;
  split_count = warp_count;
  warp_syncs = live_warps = open_barriers = 0;
  for (u32 w = 0; w < warp_count; w++) live_warps |= u32(splits[w].state != State::Done) << w;
  for (WarpSplit* split = splits; split < splits + warp_count; split++) {
    if (split->state == State::Done) continue;
    split->call = split->warp->call;
    if (split >= running) continue;
    arrive(split, {split->site, split->warp->alive, 0, 0, 0, true});
    release_barriers(split->warp);
  }
}

// Runs __syncthreads(). The rare paths are kept out of line, so that the usual one needs no frame.
inline void Block::sync(Warp* warp, u32 site, u32 mask) {
  if (__builtin_expect(mode != Mode::Ring || mask != warp->alive, 0)) {
    attend(warp);
    if (mode == Mode::General || mask != warp->alive) return sync_slowly(site, mask);
    return sync_first(site);
  }
  hand_over(site);
}

__attribute__((noinline)) void Block::sync_slowly(u32 site, u32 mask) {
  barrier({site, mask, 0, 0, 0, true});
}

__attribute__((noinline)) void Block::sync_first(u32 site) {
  enter_ring();
  hand_over(site);
}

inline void Block::hand_over(u32 site) {
  WarpSplit* waiting = running;
  waiting->site = site;
  running = waiting->follower;
  nbcuda_switch(&waiting->sp, &running->sp);
}

// Moves the running split's lanes outside `mask` to a new split. Like fork(), this function then
// returns twice: true in the old split, and false in the new one.
bool Block::split_warp(u32 mask) {
  enter_general();
  u32 others = running->lanes & running->warp->alive & ~mask;
  if (!others) return true;
  turn = Turn::Busy;
  running->call = running->warp->call;
  forked = &splits[split_count++];
  *forked = *running;
  forked->lanes = others;
  running->lanes = mask;
  next = running;
  nbcuda_switch(&running->sp, &host_sp);
  return running->lanes & mask;
}

void Block::wait(State state, u32 site, u32 awaited) {
  WarpSplit* waiting = running;
  waiting->state = state;
  waiting->site = site;
  waiting->awaited = awaited;
  waiting->call = waiting->warp->call;
  if (open_barriers) release_barriers(waiting->warp);
  next = pick();
  if (!next || residents[next->stack] != next || (next <= waiting && has_yielded))
    return nbcuda_switch(&waiting->sp, &host_sp);
  if (next == waiting) return;
  running = next;
  running->warp->owned = running->lanes;
  running->warp->call = running->call;
  nbcuda_switch(&waiting->sp, &running->sp);
}

// Returns the next ready split in round-robin order, or null when the block is over. If splits are
// left and none is ready, the block faults with a deadlock.
Block::WarpSplit* Block::pick() {
  for (WarpSplit* split = running + 1; split < splits + split_count; split++)
    if (split->state == State::Ready) return split;
  if (warp_syncs && release_warp_syncs()) turn = Turn::Busy;

  WarpSplit *stuck = nullptr, *other = nullptr;
  for (WarpSplit* split = splits; split < splits + split_count; split++) {
    if (split->state == State::Ready) return split;
    if (split->state == State::Done) continue;
    if (!stuck) stuck = split;
    if (!other && split->site != stuck->site) other = split;
  }
  if (!stuck) return nullptr;
  report_wait(stuck, {FaultKind::Deadlock, stuck->site, other ? other->site : 0});
  abandon();
}

void Block::yield(u32 site, u32 mask, Turn progress) {
  if (!split_warp(mask)) return;
  turn = std::max(turn, progress);
  idle(site);
}

void Block::idle(u32 site) {
  has_yielded = true;
  wait(State::Ready, site, 0);
  if (pool->stop) abandon();
}

void Block::keep_step(u32 site) {
  turn = std::max(turn, Turn::Spinning);
  wait(State::Ready, site, 0);
}

void Block::pause() {
  if (!pauses_to_stop || --pauses_to_stop) return;
  is_paused = true;
  running->call = running->warp->call;
  next = running;
  nbcuda_switch(&running->sp, &host_sp);
}

void Block::abandon() {
  next = nullptr;
  nbcuda_switch(&running->sp, &host_sp);
  __builtin_unreachable();
}

static void report(Warp* warp, u32 lane, Fault fault) {
  for (u32 axis = 0; axis < 3; axis++) {
    fault.block[axis] = warp->ctaid[axis];
    fault.thread[axis] = warp->tid[axis][lane];
  }
  const Call* call = warp->call;
  for (u32& site : fault.call_sites)
    if (call) site = call->site, call = call->outer;
  record_fault(warp->block->index, fault);
  warp->block->has_faulted = true;
}

void Block::report_wait(const WarpSplit* split, Fault fault) {
  Warp* warp = split->warp;
  // The call records of a split that is not resident have been copied away with its stack.
  warp->call = residents[split->stack] == split ? split->call : nullptr;
  report(warp, __builtin_ctz(split->lanes & warp->alive), fault);
}

void Block::report_stuck() { report_wait(next, {FaultKind::EndlessWait, next->site}); }

void fail(Warp* warp, u32 lane, Fault fault) {
  report(warp, lane, fault);
  warp->block->abandon();
}

EXPORT void nbcuda_sync(Warp* warp, u32 site, u32 mask) { warp->block->sync(warp, site, mask); }

EXPORT Warp* nbcuda_end_region(Warp* warp, u32 site, u32 mask) {
  return warp->block->end_region(warp, site, mask);
}

// Lets other splits and blocks run during a spin loop. `progress` says what could end the loop.
EXPORT void nbcuda_yield(Warp* warp, u32 site, u32 mask, Turn progress) {
  warp->block->attend(warp)->yield(site, mask, progress);
}

// Gives the other splits one turn, so that the splits of a warp stay roughly in lockstep.
EXPORT void nbcuda_keep_step(Warp* warp, u32 site) { warp->block->keep_step(site); }

// These two mark the places at which scheduler/interleaver.h may let other blocks run.
EXPORT void nbcuda_pause(Warp* warp) { warp->block->pause(); }

EXPORT void nbcuda_pause_if_global(Warp* warp, const void* bases, s64 offset, u32 mask,
                                   Access access) {
  if (!warp->block->pauses_to_stop) return;
  Addresses addresses(warp, bases, offset, mask, access);
  if (addresses.space(__builtin_ctz(mask)) == Space::Global) warp->block->pause();
}

EXPORT void nbcuda_stop(Warp* warp) { warp->block->abandon(); }

EXPORT void nbcuda_fault(Warp* warp, u32 site, u32 mask, FaultKind kind) {
  fail(warp, __builtin_ctz(mask), {kind, site});
}
