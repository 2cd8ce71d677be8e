// The probes of the screening run, which screening.py explains. Any number of host threads run
// them.
#include <atomic>
#include <memory>
#include <mutex>

#include "../state.h"
#include "shadow.h"

// `claims` has a word for each chunk, or is null if the kernel cannot write the array. In a word's
// low half, a granule's bit says that some block has read or written it. In the high half, it says
// that one has written it or updated it atomically.
struct ScreenedArray {
  u64 begin, size, granule_bits;
  u64* claims;
};

namespace screening {

constexpr u64 MOST_CHUNKS = 1 << 18, MOST_ACCESSES = 1ull << 31;

struct BlockScreen {
  const Block* place;
  u64 index = ~0ull, accesses = 0;
  u32 floor = 0;  // The stamps of the current interval start here.
  u32 arrivals, arrived[MAX_WARPS];
  u64 barrier;  // This is a hash of the stack trace at which those threads wait.
  std::vector<Chunk> shared;
  ChunkTable global;
  LocalVariables locals[MAX_WARPS];
};

std::vector<ScreenedArray> arrays;
u32 block_threads, shared_chunks;
std::atomic<bool> has_suspicion;
std::mutex screens_mutex;
std::vector<std::unique_ptr<BlockScreen>> screens;
u32 launch_number;
// A host thread finds its screen here, unless it has turned to another block or launch.
thread_local struct {
  u32 launch_number;
  BlockScreen* screen;
} latest;

[[noreturn]] void suspect(Warp* warp) {
  has_suspicion = true;
  *const_cast<u32*>(warp->stop) = true;
  fail(warp, 0, {FaultKind::Trap});
}

// Compares what a block has touched with what the blocks that ended before it did. Of any two
// blocks, one ends later, so the outcome does not depend on their order.
bool finish(BlockScreen& screen) {
  u32 conflicts = screen.arrivals;
  for (const ChunkTable::Entry& entry : screen.global) {
    const Chunk& chunk = entry.chunk;
    u32 plain = chunk.was_read | chunk.was_written, changed = chunk.was_updated | chunk.was_written;
    u64 others = __atomic_fetch_or(entry.claims, u64(changed) << 32 | plain, __ATOMIC_RELAXED);
    conflicts |= (plain & others >> 32) | (changed & others);
  }
  screen.global.clear();
  return !conflicts;
}

__attribute__((noinline)) BlockScreen& turn_to(Warp* warp) {
  if (latest.launch_number != launch_number || latest.screen->place != warp->block) {
    std::lock_guard lock(screens_mutex);
    auto found = std::find_if(screens.begin(), screens.end(),
                              [&](auto& x) { return x->place == warp->block; });
    if (found == screens.end()) found = screens.emplace(found, new BlockScreen{warp->block});
    latest = {launch_number, found->get()};
  }
  BlockScreen& screen = *latest.screen;
  if (screen.index == warp->block->index) return screen;
  if (!finish(screen)) suspect(warp);
  if (screen.floor >> 30) screen.floor = 0, screen.shared.clear(), screen.global = {};
  screen.index = warp->block->index, screen.floor += 1 << THREAD_BITS;
  screen.shared.resize(shared_chunks);
  for (Chunk& chunk : screen.shared) chunk.forget();
  return screen;
}

inline BlockScreen& screen_of(Warp* warp) {
  auto [number, screen] = latest;
  bool is_same = number == launch_number && screen->place == warp->block &&
                 screen->index == warp->block->index;
  return is_same ? *screen : turn_to(warp);
}

void check_locals(Warp* warp, u32 lanes, u64 address, u32 size, u32 flags) {
  if (flags & Atomic) suspect(warp);
  screen_of(warp).locals[warp->index].access(lanes, address, size, flags & Writes,
                                             !(flags & (Writes | MayBeUnset)),
                                             [&](auto...) { suspect(warp); });
}

// A Pattern has a bit for each lane whose access follows the last lane's, or repeats it.
struct Pattern {
  u32 follows, repeats;

  void note(u32 lane, u64 step, u32 size) {
    follows |= u32(step == size) << lane, repeats |= u32(step == 0) << lane;
  }
};

// A WarpAccess is a warp's access to shared memory, or to one array of global memory.
struct WarpAccess {
  Warp* warp;
  BlockScreen& screen;
  const ScreenedArray* array;
  u32 flags, size;

  // Records an access to `count` granules, by the threads from `thread` on.
  void record(u64 granule, u32 count, u32 thread, u32 shift) const {
    for (u32 done = 0; done < count;) {
      u32 first = (granule + done) % CHUNK, length = std::min(count - done, CHUNK - first);
      u64 number = (granule + done) / CHUNK;
      Chunk& chunk = array ? screen.global[array->claims + number] : screen.shared[number];
      Stretch stretch = {first, length, screen.floor + thread + (done >> shift), shift};
      u32 granules = stretch.granules();
      bool is_unset = !array && granules & ~(chunk.was_written | chunk.was_updated);
      if (is_unset && flags & Reads && !(flags & MayBeUnset)) suspect(warp);
      (flags & Atomic   ? chunk.was_updated
       : flags & Writes ? chunk.was_written
                        : chunk.was_read) |= granules;
      if (!(flags & Writes ? chunk.record<true>(stretch, screen.floor)
                           : chunk.record<false>(stretch, screen.floor)))
        suspect(warp);
      done += length;
    }
  }

  // Splits the lanes into runs at neighbouring addresses, and runs at one address.
  template <class Offsets>
  void follow(u32 mask, Pattern pattern, Offsets offset_of) const {
    u32 bits = array ? array->granule_bits : 2, size_bits = __builtin_ctz(size);
    // A write of part of a granule would pass for a write of all of it.
    if (size_bits < bits && flags & Writes) suspect(warp);
    u32 shift = std::max(size_bits, bits) - bits;
    auto [follows, repeats] = pattern;
    follows &= size_bits < bits || flags & Atomic ? 0 : mask & mask << 1;
    repeats &= (flags & (Writes | Atomic)) == Writes ? 0 : mask & mask << 1;
    constexpr u32 ALL_ALIKE = 31;  // With this shift, every granule gets the same stamp.
    while (mask) {
      u32 lane = __builtin_ctz(mask), thread = warp->index * WARP_SIZE + lane;
      u32 along = __builtin_ctzll(~(u64(follows) >> (lane + 1))),
          alike = __builtin_ctzll(~(u64(repeats) >> (lane + 1)));
      mask &= ~0ull << (lane + 1 + along + alike);
      u64 granule = offset_of(lane) >> bits;
      if (flags & Atomic) record(granule, 1 << shift, ATOMICS, ALL_ALIKE);
      else if (alike) record(granule, 1 << shift, SEVERAL_THREADS, ALL_ALIKE);
      else record(granule, (1 + along) << shift, thread, shift);
    }
  }
};

// Checks an access that lies inside the array at `begin`.
template <class Offsets>
void check_array(Warp* warp, u32 mask, Space space, u64 begin, u32 size, u32 flags, Pattern pattern,
                 Offsets offset_of) {
  BlockScreen& screen = screen_of(warp);
  if (++screen.accesses > MOST_ACCESSES) suspect(warp);
  const ScreenedArray* array = nullptr;
  u64 origin = 0;
  if (space == Space::Shared) {
    if (begin >> SHARED_SHIFT == PARAMS_SLOT) return;
    origin = shared_offset(begin);
  } else {
    auto found =
        std::find_if(arrays.begin(), arrays.end(), [&](auto& x) { return x.begin == begin; });
    if (found == arrays.end() || (!found->claims && flags & Writes)) suspect(warp);
    if (!found->claims) return;
    if (screen.global.size() > MOST_CHUNKS) suspect(warp);
    array = &*found;
  }
  WarpAccess{warp, screen, array, flags, size}.follow(
      mask, pattern, [&](u32 lane) { return origin + offset_of(lane); });
}

}  // namespace screening

EXPORT void nbcuda_screening_begin(const Launch* launch, const ScreenedArray* arrays, u64 count) {
  screening::arrays.assign(arrays, arrays + count);
  screening::block_threads = launch->block[0] * launch->block[1] * launch->block[2];
  screening::shared_chunks = launch->shared_size / 4 / CHUNK + 1;
  screening::screens.clear(), screening::has_suspicion = false, screening::launch_number++;
}

// Returns true if nothing in the launch could be a finding.
EXPORT bool nbcuda_screening_end() {
  bool is_clean = !screening::has_suspicion;
  for (auto& screen : std::exchange(screening::screens, {})) is_clean &= finish(*screen);
  return is_clean;
}

EXPORT u32 nbcuda_screen_is_read_only(u64 address) {
  return std::any_of(screening::arrays.begin(), screening::arrays.end(),
                     [&](auto& x) { return address - x.begin < x.size && !x.claims; });
}

EXPORT __attribute__((flatten)) void nbcuda_screen_access(Warp* warp, const void* bases, s64 offset,
                                                          u32 mask, Access access, u32 flags) {
  using namespace screening;
  Addresses addresses(warp, bases, offset, mask, access);
  u32 leader = __builtin_ctz(mask);
  auto [space, address] = addresses.locate(leader);
  if (space == Space::Local) {
    if (addresses.are_all_equal()) return check_locals(warp, mask, address, access.size, flags);
    FOR_LANES(lane, mask) {
      if (addresses.space(lane) != Space::Local) suspect(warp);
      check_locals(warp, 1u << lane, addresses.locate(lane).address, access.size, flags);
    }
    return;
  }
  alignas(64) u64 offsets[WARP_SIZE];
  if (!addresses.in_one_array(offsets)) suspect(warp);
  Pattern pattern = {};
  for (u32 lane = 1; lane < WARP_SIZE; lane++)
    pattern.note(lane, offsets[lane] - offsets[lane - 1], access.size);
  check_array(warp, mask, space, address - offsets[leader], access.size, flags, pattern,
              [&](u32 lane) { return offsets[lane]; });
}

// This is the probe of an affine access that is aligned and inside one array. Each row of lanes
// starts at its own address, and its lanes are `step` bytes apart.
EXPORT __attribute__((flatten)) void nbcuda_screen_rows(Warp* warp, u32 mask, const u64* starts,
                                                        u32 row, s32 step, Space space, u32 size,
                                                        u32 flags) {
  using namespace screening;
  u32 row_bits = __builtin_ctz(row);
  auto address_of = [&](u32 lane) {
    return starts[lane >> row_bits] + s64(step) * (lane & (row - 1));
  };
  Pattern pattern = {-u32(step == s32(size)), -u32(step == 0)};
  for (u32 lane = row; lane < WARP_SIZE; lane += row) {
    pattern.follows &= ~(1u << lane), pattern.repeats &= ~(1u << lane);
    pattern.note(lane, address_of(lane) - address_of(lane - 1), size);
  }
  u64 begin = region_in(warp, space, address_of(__builtin_ctz(mask))).begin;
  check_array(warp, mask, space, begin, size, flags, pattern,
              [&](u32 lane) { return address_of(lane) - begin; });
}

// This is the probe of an access at a fixed place in the frame.
EXPORT void nbcuda_screen_local(Warp* warp, u32, u32 mask, u64 address, u32 size, u32 flags) {
  screening::check_locals(warp, mask, address, size, flags);
}

// The last thread to arrive ends the interval, as no other runs until then.
EXPORT void nbcuda_screen_barrier(Warp* warp, u32 site, u32 mask) {
  using namespace screening;
  BlockScreen& screen = screen_of(warp);
  u64 barrier = site;
  for (const Call* call = warp->call; call; call = call->outer)
    barrier = (barrier ^ barrier >> 29) * 0x9e3779b97f4a7c15 + call->site;
  if (screen.arrivals && (barrier != screen.barrier || screen.arrived[warp->index] & mask))
    suspect(warp);
  screen.barrier = barrier, screen.arrived[warp->index] |= mask;
  if ((screen.arrivals += __builtin_popcount(mask)) < block_threads) return;
  screen.arrivals = 0;
  std::fill_n(screen.arrived, MAX_WARPS, 0);
  if ((screen.floor += 1 << THREAD_BITS) >> 31) suspect(warp);
}

// `data` has each lane's member mask, and then the lane that it reads.
EXPORT void nbcuda_screen_warp(Warp* warp, u32, u32 mask, const u32* data) {
  u32 existing =
      ~0u >> (WARP_SIZE - std::min(screening::block_threads - warp->index * WARP_SIZE, WARP_SIZE));
  u32 members = data[__builtin_ctz(mask)], wrong = (members & existing) ^ mask;
  for (u32 lane = 0; lane < WARP_SIZE; lane++) {
    u32 is_absent = ~mask >> data[OPERAND_STRIDE / 4 + lane] % WARP_SIZE & 1;
    wrong |= mask >> lane & (u32(data[lane] != members) | is_absent);
  }
  if (wrong) screening::suspect(warp);
}

EXPORT void nbcuda_screen_frame(Warp* warp, u32, u32 mask, u64 frame) {
  screening::screen_of(warp).locals[warp->index].enter(mask, frame);
}

EXPORT void nbcuda_screen_variable(Warp* warp, u32, u32 mask, u64 begin, u64 size, u64 margin) {
  screening::screen_of(warp).locals[warp->index].declare(mask, begin, size, margin, 0);
}

EXPORT void nbcuda_screen_suspect(Warp* warp, u32, u32) { screening::suspect(warp); }
