// The types, constants and functions that the parts of the native core share.
//
// Generated code and Python use many of them through abi.py. tests/native/test_abi.py checks that
// the two files agree.
#pragma once
#include <cstdint>
#include <cstring>
#include <string>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using f32 = float;
using f64 = double;

#define EXPORT extern "C" __attribute__((visibility("default")))
// FOR_LANES loops over the set bits of a mask, from the lowest.
#define FOR_LANES(lane, mask) \
  for (u32 rest_ = (mask), lane; rest_ && (lane = __builtin_ctz(rest_), true); rest_ &= rest_ - 1)

// A row is usually half a warp. The addresses of an affine access have one base for each row.
constexpr u32 WARP_SIZE = 32, ROW = 16;
constexpr u32 MAX_WARPS = 32, BARRIERS = 16;

// An address's upper bits pick a slot in a table, and the slot's Region bounds and translates it.
constexpr u32 GLOBAL_SHIFT = 24, GLOBAL_SLOTS = 1 << 21;
constexpr u32 SHARED_SHIFT = 22, SHARED_SLOTS = 1 << 10;
constexpr u32 PARAMS_SLOT = 1;  // Kernel parameters are addressed like one more shared array.
// Each shared array's address has this bit, which no offset in a block's memory reaches. A `wgmma`
// descriptor that still has it was made from an address that nothing masked.
constexpr u32 SHARED_MARK = 1 << 19;
// Generic addresses of shared and local memory lie where no host or device pointer can.
constexpr u64 SHARED_WINDOW = 1ull << 48, LOCAL_WINDOW = 1ull << 49;
constexpr u64 LOCAL_LIMIT = 512 << 10;  // A thread has this many bytes, as on a GPU.
constexpr u32 SAVED_SIZE = 4608;        // A warp has this many bytes for registers at a barrier.
constexpr u32 STORE_SITES = 16;         // A warp remembers the addresses of this many stores.
constexpr u64 OVERREAD = 1024;          // A vector load may read this far past an array.

// Returns where a shared array's address lies in the block's memory, as a GPU would number it.
inline u32 shared_offset(u64 address) { return address % SHARED_MARK; }

// Generated code passes up to three operands to a helper in a scratch buffer, and finds the result
// after them. Each operand has a value for each lane. These offsets count bytes.
constexpr u32 OPERAND_STRIDE = 256, RESULT_OFFSET = 3 * OPERAND_STRIDE;

// A Region gives an array's device addresses and the host memory behind them. Once the array is
// freed, `size` is 0 and `freed_size` tells a use after free from a wild pointer.
struct Region {
  u64 begin, size;
  u8* host;
  u64 freed_size;

  // Returns the host memory behind a range of device addresses, or null if any of it lies outside.
  u8* translate(u64 address, u64 length) const {
    u64 offset = address - begin;
    return offset <= size && length <= size - offset ? host + offset : nullptr;
  }
};

enum class Space : u8 { Generic, Global, Shared, Local };

// An Access describes a memory instruction. Generated code passes it packed into one 64-bit word.
struct Access {
  u32 site;  // A site is an instruction's line in the PTX.
  Space space;
  u8 size;
  u8 address_size;
};

class Block;

// A Call records a device function call in progress, and lives in the caller's native frame.
struct Call {
  const Call* outer;
  u32 site;
};

// A Warp holds all that generated code reads at run time, apart from its registers.
struct alignas(64) Warp {
  u32 tid[3][WARP_SIZE];
  u32 ntid[3], ctaid[3], nctaid[3];
  u32 index;
  u32 dynamic_shared;
  u32 alive;  // These lanes have not exited.
  u32 owned;  // These lanes belong to the warp split that is running.
  const u8* params;
  const u64* variables;
  const Region* global_regions;
  const Region* shared_regions;
  u8* local;      // In local memory, word w of lane l is at byte 4 * (32 * w + l).
  u64 local_top;  // Generated code sets this before a call that may touch local memory.
  u8* stack_limit;
  u64 grid_barrier;  // Cooperative groups synchronise a grid through this device address.
  const u32* stop;
  const Call* call;
  Block* block;
  // engine/lowering/warp_loops.py explains the fields below.
  Warp* follower;   // This is null unless the block's warps run in loops between barriers.
  Warp* successor;  // Unless this is null, the kernel's code goes on with it once this warp ends.
  u32 resume;       // The warp goes on after the barrier at this site, or starts if this is 0.
  u32 saved_size;   // The kernel uses this many bytes of `saved`.
  u32 cluster[3], is_explicit_cluster;
  u32 padding[2];
  u64 last_stores[STORE_SITES];  // engine/lowering/accesses/prefetching.py explains this field.
  alignas(64) u8 saved[SAVED_SIZE];
};

struct SharedArray {
  u32 address, offset, size;
};

// Every ordering but the first needs a launch with one host thread. See scheduler/interleaver.h.
enum class BlockOrdering : u32 {
  ByIndex,
  Reversed,
  ReversedInWaves,  // The order is reversed within each run of blocks that are resident together.
  Lockstep,         // The resident blocks each go from one pause to the next in turn.
  Overtaken,        // Each block stops at one pause, and the later blocks go first.
};

struct Launch {
  Warp* (*kernel)(Warp*, u32 mask, u64 frame);  // The result is the warp that has ended.
  const u8* params;
  const u64* variables;
  const SharedArray* shared_arrays;
  u32 params_address, params_size, shared_array_count, shared_size, dynamic_shared;
  u32 grid[3], block[3];
  // Without clusters, each side of a cluster is 1. scheduler/cluster.h explains `shared_slots`.
  u32 cluster[3], is_explicit_cluster, shared_slots;
  u32 threads;
  u32 resident_blocks;         // A GPU would hold this many blocks at once.
  u32 stack_size, local_size;  // A warp needs this many bytes of each. 0 asks for the most.
  // The host or another launch may yet free blocks that all wait, so that is no fault.
  u32 may_wait;
  BlockOrdering order;
  const u64* chosen;  // Unless this list is null, only the clusters of its blocks run.
  u64 chosen_count;
};

enum class FaultKind : u32 {
  None,
  OutOfBounds,
  Misaligned,
  UseAfterFree,
  LocalAtomic,
  Assert,
  Trap,
  Deadlock,
  StackOverflow,
  OutOfMemory,
  EndlessWait,
  BadCall,
  BadFree,
  BadTexture,
  OffSurface,
  StuckMbarrier,
  Misuse,
};

// These are the broken rules of mbarriers, clusters, bulk copies and `wgmma`.
// tools/symbolizer/misuses.py says what each means, and what its two figures are.
enum class Misuse : u32 {
  MbarrierNotShared,
  MbarrierCount,
  MbarrierBytes,
  MbarrierUnset,
  MbarrierOverwritten,
  MbarrierOfPeer,
  MbarrierApart,
  ExtraArrival,
  WaitWithoutArrival,
  CopySize,
  MulticastMask,
  MapMisplaced,
  MapUnreachable,
  MapUnset,
  MapMisaligned,
  MapRank,
  MapReduction,
  BoxMisaligned,
  BoxNegative,
  DescriptorAddress,
  WarpgroupDiffers,
  DescriptorUnmasked,
  MapBroken,
  MapMode,
  PixelOutside,
  OfPeer,
  RegistersShort,
};

// These are an mbarrier's counts. All but `count` and `phases` are for its present phase.
struct Mbarrier {
  u32 count, awaited;  // The next phase awaits `count` arrivals.
  u32 phases;          // This many phases are complete.
  u32 arrivals, expected_bytes, bytes;
};

struct MbarrierWait {
  u32 sites[16];  // These are the instruction, and the calls that led to it.
  u32 block[3], thread[3];
  u32 address;
  Mbarrier state;
};

struct Fault {
  FaultKind kind;
  u32 site, other_site;
  u32 space, size;
  u64 address, local_top;
  u32 block[3], thread[3];
  u32 call_sites[32];  // The innermost call comes first.
  char text[1024];
  u32 lanes;  // For a bad access, these lanes of the warp accessed the same space.
  u64 addresses[WARP_SIZE];
  Misuse misuse;
  s64 figures[2];
  MbarrierWait waits[4];
};

struct Outcome {
  Fault fault;
  double seconds;
  const char* output;
  u64 output_size;
  u32 output_truncated;
};

// memory/allocator.cpp and memory/heap.cpp define these functions.
EXPORT const Region* global_regions();
inline const Region& region_of(u64 address, const Region* table = global_regions()) {
  return table[(address >> GLOBAL_SHIFT) % GLOBAL_SLOTS];
}
EXPORT u64 nbcuda_allocate(u64 size);
EXPORT u64 nbcuda_allocate_mapped(u64 size);
EXPORT bool nbcuda_is_device(u64 address);
EXPORT void nbcuda_set_heap_size(u64 size);
inline u64 device_heap_size = 8 << 20;  // This size is CUDA's default.
EXPORT void nbcuda_free(u64 address);
EXPORT u64 nbcuda_expose(u8* host, u64 size, u64 alignment);
EXPORT void nbcuda_move(u64 address, u8* host);
EXPORT u8* nbcuda_withdraw(u64 address);
EXPORT u8* nbcuda_translate(u64 address, u64 size);

// loader.cpp defines these functions.
EXPORT void* nbcuda_load_kernel(const char* path);
EXPORT const char* nbcuda_load_problem();

// Reads memory for one lane through a generic address, or faults. See memory/access.cpp.
void read_generic(Warp* warp, u32 lane, u64 address, u32 size, u32 site, void* out);

// Records a fault and ends the block. The stack is not unwound, so the caller must own nothing on
// the heap. See scheduler/block.cpp.
EXPORT __attribute__((noreturn)) void fail(Warp* warp, u32 lane, Fault fault);

// `address` is that of the mbarrier concerned, if there is one.
__attribute__((noreturn, noinline)) inline void misuse(Warp* warp, u32 lane, u32 site, Misuse kind,
                                                       u64 address = 0, s64 first = 0,
                                                       s64 second = 0) {
  Fault fault = {FaultKind::Misuse, site, 0, u32(Space::Shared), sizeof(u64), address};
  fault.misuse = kind, fault.figures[0] = first, fault.figures[1] = second;
  fail(warp, lane, fault);
}

// scheduler/launch.cpp defines these functions.
constexpr u64 OUTPUT_LIMIT = 8 << 20;
void record_fault(u64 block_index, const Fault& fault);
void record_output(Warp* warp, const std::string& text);
bool output_is_full();
EXPORT bool nbcuda_claim(u32 milliseconds);
EXPORT bool nbcuda_start(const Launch* launch);
EXPORT bool nbcuda_wait(u32 milliseconds);
EXPORT void nbcuda_finish(Outcome* outcome);
// Blocks that are Stuck all wait for a write that none of them will make. They are StillStuck if
// they were so when last observed, and have done nothing since.
enum class Activity : u32 { Finished, Running, Spinning, Stuck, StillStuck };
EXPORT Activity nbcuda_observe(u32 milliseconds, bool may_wait);
struct Pool;
EXPORT Pool* nbcuda_set_aside();
EXPORT void nbcuda_resume(Pool* pool);
EXPORT u32 nbcuda_thread_count();
