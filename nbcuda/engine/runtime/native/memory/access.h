// Checking and translating the addresses of one warp-wide access.
#pragma once
#include "core.h"

inline const Region& region_in(const Warp* warp, Space space, u64 address) {
  if (space != Space::Shared) return region_of(address, warp->global_regions);
  return warp->shared_regions[(address >> SHARED_SHIFT) % SHARED_SLOTS];
}

class Addresses {
 public:
  Addresses(Warp* warp, const void* bases, s64 offset, u32 mask, Access access)
      : warp(warp), mask(mask), access(access) {
    if (access.address_size == 4)
      for (u32 i = 0; i < WARP_SIZE; i++)
        address[i] = u32(static_cast<const u32*>(bases)[i] + offset);
    else
      for (u32 i = 0; i < WARP_SIZE; i++) address[i] = static_cast<const u64*>(bases)[i] + offset;
  }

  // Returns the addresses of an access that one lane makes.
  static Addresses single(Warp* warp, u32 lane, u64 address, Access access) {
    static constexpr u64 ZEROS[WARP_SIZE] = {};
    access.address_size = sizeof address;
    return {warp, ZEROS, s64(address), 1u << lane, access};
  }

  template <class Bytes>
  void advance(Bytes of_lane) {
    for (u32 i = 0; i < WARP_SIZE; i++) address[i] += of_lane(i);
  }

  // If every active lane is aligned and inside one array, returns the array's memory and each
  // lane's offset in it. Inactive lanes get an offset that is safe to read.
  u8* in_one_array(u64* offsets) const {
    u64 first = address[__builtin_ctz(mask)];
    auto [space, inner] = resolve(first);
    if (space == Space::Local) return nullptr;
    const Region& region = find(space, inner);
    if (region.size < access.size) return nullptr;
    u64 begin = region.begin + (first - inner), last = region.size - access.size, wrong = 0;
    for (u64 i = 0; i < WARP_SIZE; i++) {
      u64 lane_address = u64(mask) >> i & 1 ? address[i] : first;
      offsets[i] = lane_address - begin;
      wrong |= (offsets[i] > last) | (lane_address & (access.size - 1));
    }
    return wrong ? nullptr : region.host;
  }

  bool are_all_equal() const {
    u64 first = address[__builtin_ctz(mask)], differences = 0;
    for (u64 i = 0; i < WARP_SIZE; i++) differences |= u64(mask) >> i & 1 ? address[i] ^ first : 0;
    return !differences;
  }

  // If all lanes have one address, and so many bytes from it are in one array, returns that memory.
  u8* common_range(u64 length) const {
    u64 differences = 0;
    for (u32 i = 0; i < WARP_SIZE; i++) differences |= address[i] ^ address[0];
    auto [space, inner] = resolve(address[0]);
    return differences || space == Space::Local ? nullptr
                                                : find(space, inner).translate(inner, length);
  }

  // A Location is an address within a state space. A generic address resolves to one.
  struct Location {
    Space space;
    u64 address;
  };
  Location locate(u32 lane) const { return resolve(address[lane]); }
  Space space(u32 lane) const { return resolve(address[lane]).space; }

  // Returns a lane's host memory, or faults. In local memory, the lane's next word is 128 bytes on.
  u8* check(u32 lane) const { return check(lane, access.size); }
  u8* check(u32 lane, u32 length) const {
    auto [space, inner] = resolve(address[lane]);
    Region region = space == Space::Local ? Region{0, warp->local_top} : find(space, inner);
    u64 offset = inner - region.begin;
    if (offset < region.size && inner & (access.size - 1)) fault(lane, FaultKind::Misaligned);
    if (offset >= region.size || region.size - offset < length)
      fault(lane, offset < region.freed_size ? FaultKind::UseAfterFree : FaultKind::OutOfBounds);
    if (space != Space::Local) return region.host + offset;
    return warp->local + offset / 4 * 4 * WARP_SIZE + lane * 4 + offset % 4;
  }

  [[noreturn]] __attribute__((noinline)) void fault(u32 lane, FaultKind kind) const {
    auto [space, inner] = resolve(address[lane]);
    Fault fault = {kind, access.site, 0, u32(space), access.size, inner, warp->local_top};
    FOR_LANES(other, mask) {
      fault.lanes |= u32(locate(other).space == space) << other;
      fault.addresses[other] = locate(other).address;
    }
    fail(warp, lane, fault);
  }

 private:
  Location resolve(u64 given) const {
    if (access.space != Space::Generic) return {access.space, given};
    if ((given - SHARED_WINDOW) >> 32 == 0) return {Space::Shared, given - SHARED_WINDOW};
    if ((given - LOCAL_WINDOW + (1u << 31)) >> 32 == 0) return {Space::Local, given - LOCAL_WINDOW};
    return {Space::Global, given};
  }

  const Region& find(Space space, u64 inner) const { return region_in(warp, space, inner); }

  Warp* warp;
  u32 mask;
  Access access;
  alignas(64) u64 address[WARP_SIZE];
};

// Returns the host memory behind a range of shared or global memory, or faults for a lane.
inline u8* check_range(Warp* warp, u32 lane, u32 site, Space space, u64 address, u32 size,
                       u32 alignment) {
  const Region& region = region_in(warp, space, address);
  u8* memory = region.translate(address, size);
  if (memory && address % alignment == 0) return memory;
  if (memory) fail(warp, lane, {FaultKind::Misaligned, site, 0, u32(space), alignment, address});
  bool is_freed = address - region.begin < region.freed_size;
  FaultKind kind = is_freed ? FaultKind::UseAfterFree : FaultKind::OutOfBounds;
  fail(warp, lane, {kind, site, 0, u32(space), size, address});
}
