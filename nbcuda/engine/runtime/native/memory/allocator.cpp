// The allocator of device memory. Device pointers lie in reserved, unreadable address space, far
// from each other, so that the host cannot dereference them and an overrun hits no other array.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "processor/processor.h"

namespace {

using processor::PAGE;
constexpr u64 SLOT_SIZE = 1ull << GLOBAL_SHIFT, RANGE = (GLOBAL_SLOTS + 1) * SLOT_SIZE;
constexpr u64 ALIGNMENT = 256, HUGE_PAGE = 2 << 20;
// Allocations go to the zones in turn. So the first 512 lie 64 GiB apart, a freed address is not
// soon reused, and a program that allocates and frees for ever touches little of the table.
constexpr u32 ZONES = 512, ZONE_SLOTS = GLOBAL_SLOTS / ZONES;

// Maps pages that take no memory until they are touched. Returns null if that fails.
void* reserve(u64 size, int protection, void* at = nullptr) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void* start = mmap(at, size, protection, flags, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

// Under `ulimit -v`, the range cannot be reserved. The middle of the widest gap between the
// process's mappings serves as well: the limit keeps them from ever growing that far.
u64 find_gap(u64 size) {
  FILE* maps = fopen("/proc/self/maps", "r");
  if (!maps) return 0;
  u64 widest = size, found = 0, previous_end = 0, begin, end;
  for (; fscanf(maps, "%lx-%lx%*[^\n]", &begin, &end) == 2; previous_end = end)
    if (u64 gap = begin - previous_end; gap > widest && begin < SHARED_WINDOW)
      widest = gap, found = previous_end + (gap - size) / 2 / PAGE * PAGE;
  fclose(maps);
  return found;
}

bool map_in_place(u64 begin, u64 size, int protection) {
  void* page = reinterpret_cast<void*>(begin / PAGE * PAGE);
  return reserve(begin % PAGE + size + OVERREAD, protection, page);
}

struct Allocator {
  std::mutex mutex;
  Region* table =
      static_cast<Region*>(reserve(GLOBAL_SLOTS * sizeof(Region), PROT_READ | PROT_WRITE));
  u64 reserved = reinterpret_cast<u64>(reserve(RANGE, PROT_NONE));
  u64 base = reserved ?: find_gap(RANGE);
  u64 first_slot = (base + SLOT_SIZE - 1) / SLOT_SIZE;
  u32 next_in_zone[ZONES] = {}, live_in_zone[ZONES] = {};
  u64 serial = 0;

  Region& slot(u64 number) { return table[number % GLOBAL_SLOTS]; }

  bool is_free(u64 position, u64 count) {
    if (position + count > GLOBAL_SLOTS) return false;
    for (u64 i = 0; i < count; i++)
      if (slot(first_slot + position + i).host) return false;
    return true;
  }

  // Forgets the rest of a freed array whose slot is to be used again. An overrun of the new array
  // would otherwise pass for a use of the old one.
  void forget_freed(u64 number) {
    u64 begin = slot(number).begin;
    while (begin && slot(++number).begin == begin) slot(number) = {};
  }

  // Finds device addresses for host memory, and returns the first, or 0 if there is no room. If
  // `host` is null, the caller is to map the memory at the device address itself.
  u64 insert(u8* host, u64 size, u64 alignment = 1, u64 skew = 0) {
    // The offset differs from one allocation to the next, so a stale pointer rarely fits.
    u64 offset = SLOT_SIZE / 4 + serial * 4099 * ALIGNMENT % (SLOT_SIZE / 4);
    offset = offset - offset % alignment + skew;
    u64 count = (offset + size + OVERREAD) / SLOT_SIZE + 1;
    for (u32 attempt = 0; attempt < GLOBAL_SLOTS; attempt++) {
      u32 zone = serial++ % ZONES;
      if (!live_in_zone[zone]) next_in_zone[zone] = 0;
      u64 position = zone * ZONE_SLOTS + next_in_zone[zone];
      bool fits = is_free(position, count);
      next_in_zone[zone] = (next_in_zone[zone] + (fits ? count : 1)) % ZONE_SLOTS;
      if (!fits) continue;
      u64 begin = (first_slot + position) * SLOT_SIZE + offset;
      if (!host) host = reinterpret_cast<u8*>(begin);
      forget_freed(first_slot + position + count - 1);
      for (u64 i = 0; i < count; i++) slot(first_slot + position + i) = {begin, size, host, 0};
      live_in_zone[zone]++;
      return begin;
    }
    return 0;
  }

  Region remove(u64 begin) {
    Region region = slot(begin / SLOT_SIZE);
    if (region.begin != begin || !region.host) return {};
    u64 last = (begin + region.size + OVERREAD) / SLOT_SIZE;
    for (u64 number = begin / SLOT_SIZE; number <= last; number++)
      slot(number) = {begin, 0, nullptr, region.size};
    live_in_zone[(begin / SLOT_SIZE - first_slot) / ZONE_SLOTS]--;
    return region;
  }
} allocator;

}  // namespace

const Region* global_regions() { return allocator.table; }

EXPORT bool nbcuda_ready() { return allocator.table && allocator.base; }

// Returns a device address, or 0 if there is no room.
EXPORT u64 nbcuda_allocate(u64 size) {
  bool huge = size >= 2 * HUGE_PAGE;
  void* host;
  if (posix_memalign(&host, huge ? HUGE_PAGE : 64, size + OVERREAD)) return 0;
  if (huge) madvise(host, size, MADV_HUGEPAGE);
  std::lock_guard lock(allocator.mutex);
  u64 address = allocator.insert(static_cast<u8*>(host), size);
  if (!address) free(host);
  return address;
}

EXPORT void nbcuda_free(u64 address) {
  std::lock_guard lock(allocator.mutex);
  Region region = allocator.remove(address);
  if (!address || u64(region.host) != address) return free(region.host);
  u64 page = address / PAGE * PAGE;
  if (allocator.reserved) map_in_place(address, region.size, PROT_NONE);
  else munmap(reinterpret_cast<void*>(page), address - page + region.size + OVERREAD);
}

// Allocates managed or pinned memory, which the host can use by its device address.
EXPORT u64 nbcuda_allocate_mapped(u64 size) {
  std::lock_guard lock(allocator.mutex);
  bool huge = size >= HUGE_PAGE;  // The driver can protect huge pages far more quickly.
  u64 address = allocator.insert(nullptr, size, huge ? HUGE_PAGE : 1);
  if (address && !map_in_place(address, size, PROT_READ | PROT_WRITE))
    return allocator.remove(address), 0;
  if (address && huge) madvise(reinterpret_cast<void*>(address), size, MADV_HUGEPAGE);
  return address;
}

// Gives device addresses to memory that the caller owns, and which has room for OVERREAD.
EXPORT u64 nbcuda_expose(u8* host, u64 size, u64 alignment) {
  std::lock_guard lock(allocator.mutex);
  return allocator.insert(host, size, alignment);
}

// Gives a part of an allocation second device addresses, with its own bounds and equal alignment.
EXPORT u64 nbcuda_alias(u64 address, u64 size) {
  std::lock_guard lock(allocator.mutex);
  u8* host = region_of(address, allocator.table).translate(address, size);
  return host ? allocator.insert(host, size, 1, address % ALIGNMENT) : 0;
}

// Moves the contents of nbcuda_allocate's memory to such memory, and keeps their device address.
EXPORT void nbcuda_move(u64 address, u8* host) {
  std::lock_guard lock(allocator.mutex);
  Region old = allocator.slot(address / SLOT_SIZE);
  memcpy(host, old.host, old.size);
  free(old.host);
  for (u64 n = address / SLOT_SIZE; n <= (address + old.size + OVERREAD) / SLOT_SIZE; n++)
    allocator.slot(n).host = host;
}

// Ends the device addresses of memory that the caller owns, and returns that memory.
EXPORT u8* nbcuda_withdraw(u64 address) {
  std::lock_guard lock(allocator.mutex);
  return allocator.remove(address).host;
}

EXPORT bool nbcuda_is_device(u64 address) {
  return address - allocator.base < GLOBAL_SLOTS * SLOT_SIZE;
}

// Returns the host memory behind a range of device addresses, or null unless one allocation has it.
EXPORT u8* nbcuda_translate(u64 address, u64 size) {
  std::lock_guard lock(allocator.mutex);
  return region_of(address, allocator.table).translate(address, size);
}
