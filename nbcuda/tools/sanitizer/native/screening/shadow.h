// The screening run's shadow memory, which each block keeps for itself in chunks of 32 granules.
//
// A granule is a word, or an element if the array's are smaller. Its stamps say which thread last
// wrote and read it, and in which interval between barriers. Two accesses in one interval conflict
// unless they are one thread's, both reads or both atomics.
#pragma once
#include <algorithm>
#include <vector>

#include "core.h"

constexpr u32 CHUNK = 32;
// A stamp has its interval in the upper bits, and a thread or one of these in the lower.
constexpr u32 THREAD_BITS = 11, SEVERAL_THREADS = 1024, ATOMICS = 1025;

// In a Stretch, neighbouring threads access neighbouring granules of one chunk, 2 ** shift each.
struct Stretch {
  u32 first, count, stamp, shift;

  u32 granules() const { return ~0u >> (CHUNK - count) << first; }
};

struct alignas(32) Chunk {
  u32 writers[CHUNK], readers[CHUNK];
  u32 was_read, was_written, was_updated;  // Each has a bit for each granule.

  // The stamps stay, because a later block's intervals are all above them.
  void forget() { was_read = was_written = was_updated = 0; }

  // Returns false if the access conflicts. No stamp of this interval is below `floor`.
  template <bool WRITES>
  bool record(Stretch stretch, u32 floor) {
    u32 conflicts = 0;
    auto visit = [&](u32 i, bool is_touched, s32 stamp) {
      s32 writer = writers[i], reader = readers[i];
      bool has_other_reader = (reader >= s32(floor)) & (reader != stamp);
      conflicts |=
          is_touched & (((writer >= s32(floor)) & (writer != stamp)) | (WRITES & has_other_reader));
      if (WRITES) writers[i] = is_touched ? stamp : writer;
      else readers[i] = !is_touched ? reader : has_other_reader ? floor | SEVERAL_THREADS : stamp;
    };
    // The loop covers the whole chunk, so that it becomes a few vector instructions.
    if (stretch.count == 1) visit(stretch.first, true, stretch.stamp);
    else
      for (u32 i = 0; i < CHUNK; i++)
        visit(i, i - stretch.first < stretch.count,
              stretch.stamp + ((i - stretch.first) >> stretch.shift));
    return !conflicts;
  }
};

// A ChunkTable holds the chunks of global memory that one block has touched. It is a hash table
// with open addressing, since it is filled and emptied for every block.
class ChunkTable {
 public:
  struct Entry {
    Chunk chunk;
    u64* claims;  // This is the chunk's word in its array's `claims`, and the entry's key.
    u32 slot;
  };

  Chunk& operator[](u64* claims) {
    u32 slot = find(claims);
    if (slots[slot]) return entries[slots[slot] - 1].chunk;
    if (count == entries.size()) entries.emplace_back();
    Entry& entry = entries[count];
    entry.claims = claims, entry.slot = slot, entry.chunk.forget();
    slots[slot] = ++count;
    if (2 * count > slots.size()) grow();
    return entry.chunk;
  }

  void clear() {
    for (const Entry& entry : *this) slots[entry.slot] = 0;
    count = 0;
  }

  const Entry* begin() const { return entries.data(); }
  const Entry* end() const { return begin() + count; }
  u32 size() const { return count; }

 private:
  u32 find(const u64* claims) const {
    u32 slot = reinterpret_cast<u64>(claims) * 0x9e3779b97f4a7c15 >> 32;
    for (;; slot++)
      if (u32 number = slots[slot &= slots.size() - 1];
          !number || entries[number - 1].claims == claims)
        return slot;
  }

  void grow() {
    slots.assign(2 * slots.size(), 0);
    for (u32 number = 0; number < count; number++)
      slots[entries[number].slot = find(entries[number].claims)] = number + 1;
  }

  std::vector<Entry> entries;  // Those from `count` on are kept for the next block.
  u32 count = 0;
  std::vector<u32> slots = std::vector<u32>(256);  // Each has an entry's number plus one, or 0.
};
