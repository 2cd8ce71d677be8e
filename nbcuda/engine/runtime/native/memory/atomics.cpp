// Atomic operations, which take effect lane by lane in order. `data` is the scratch buffer, with up
// to two operands, which are `b` and `c` as in the PTX manual. The old values replace `b`.
#include <cmath>

#include "instructions/small_floats.h"
#include "memory/access.h"
#include "scheduler/block.h"

namespace {

template <class T>
using Update = T (*)(T old, T b, T c, bool global);

template <class T>
bool differ(T a, T b) {
  u64 x = 0, y = 0;
  memcpy(&x, &a, sizeof a), memcpy(&y, &b, sizeof b);
  return x != y;
}

// The lanes of `run` share an address, so one exchange serves them all. Returns whether the value
// in memory changed.
template <class T, Update<T> update, bool is_sum>
inline bool apply(T* memory, u32 run, bool global, T* b, const T* c) {
  bool changed = false;
  T old = *static_cast<volatile T*>(memory);
  if (global) {
    if constexpr (is_sum) {
      T sum = 0;
      FOR_LANES(lane, run) sum += b[lane];
      old = __atomic_fetch_add(memory, sum, __ATOMIC_SEQ_CST);
    } else {
      T updated;
      do {
        updated = old;
        FOR_LANES(lane, run) updated = update(updated, b[lane], c[lane], true);
      } while (!__atomic_compare_exchange(memory, &old, &updated, true, __ATOMIC_SEQ_CST,
                                          __ATOMIC_SEQ_CST));
    }
  }
  FOR_LANES(lane, run) {
    T updated = update(old, b[lane], c[lane], global);
    b[lane] = old;
    changed |= differ(old, updated);
    old = updated;
  }
  if (!global) *memory = old;
  return changed;
}

// The offsets must have been checked. Shared memory needs no lock, as a block stays on one host
// thread.
template <class T, Update<T> update, class Offset>
void apply_in_shared(Warp* warp, u8* array, const Offset* offsets, u32 mask, T* b) {
  const T* c = b + OPERAND_STRIDE / sizeof(T);
  bool changed = false;
  FOR_LANES(lane, mask) {
    T *memory = reinterpret_cast<T*>(array + offsets[lane]), old = *memory;
    T updated = *memory = update(old, b[lane], c[lane], false);
    changed |= differ(old, updated);
    b[lane] = old;
  }
  warp->block->wrote |= changed;
}

template <class T, Update<T> update, bool is_sum>
void atomic(Warp* warp, const void* bases, s64 offset, u32 mask, Access access, u8* data) {
  T *b = reinterpret_cast<T*>(data), *c = reinterpret_cast<T*>(data + OPERAND_STRIDE);
  Addresses addresses(warp, bases, offset, mask, access);
  alignas(64) u64 offsets[WARP_SIZE];
  u8* array = addresses.in_one_array(offsets);
  if (array && addresses.space(__builtin_ctz(mask)) == Space::Shared)
    return apply_in_shared<T, update>(warp, array, offsets, mask, b);
  bool changed = false;
  while (mask) {
    u32 first = __builtin_ctz(mask), run = 1u << first;
    Space space = addresses.space(first);
    if (space == Space::Local) addresses.fault(first, FaultKind::LocalAtomic);
    if (array && space == Space::Global)
      FOR_LANES(lane, mask ^ run) {
        if (offsets[lane] != offsets[first]) break;
        run |= 1u << lane;
      }
    T* memory = reinterpret_cast<T*>(array ? array + offsets[first] : addresses.check(first));
    changed |= apply<T, update, is_sum>(memory, run, space == Space::Global, b, c);
    mask &= ~run;
  }
  warp->block->wrote |= changed;
}

}  // namespace

// Adds one number at each lane's offset, and keeps no old values, as a histogram does.
EXPORT void nbcuda_count_in_shared(Warp* warp, u8* array, const u32* offsets, u32 mask,
                                   u32 addend) {
  auto add = [=](u32 offset) { *reinterpret_cast<u32*>(array + offset) += addend; };
  warp->block->wrote |= addend != 0;
  if (mask != ~0u) {
    FOR_LANES(lane, mask) add(offsets[lane]);
    return;
  }
  // Offsets are read ahead, as a CPU may hold loads back until it knows where each store goes.
#pragma GCC unroll 8
  for (u32 i = 0; i < WARP_SIZE; i += 4) {
    u32 w = offsets[i], x = offsets[i + 1], y = offsets[i + 2], z = offsets[i + 3];
    add(w), add(x), add(y), add(z);
  }
}

#define UNUSED [[maybe_unused]]
#define ATOMIC(name, T, is_sum, result)                                                       \
  static T name##_##T(UNUSED T old, T b, UNUSED T c, UNUSED bool global) { return result; }   \
  EXPORT void nbcuda_atomic_##name##_##T(Warp* warp, const void* bases, s64 offset, u32 mask, \
                                         Access access, u8* data) {                           \
    atomic<T, name##_##T, is_sum>(warp, bases, offset, mask, access, data);                   \
  }                                                                                           \
  EXPORT void nbcuda_shared_atomic_##name##_##T(Warp* warp, u8* array, const u32* offsets,    \
                                                u32 mask, T* data) {                          \
    apply_in_shared<T, name##_##T>(warp, array, offsets, mask, data);                         \
  }
#define ATOMICS_OF_WIDTH(U, S)              \
  ATOMIC(min, U, false, b < old ? b : old); \
  ATOMIC(min, S, false, b < old ? b : old); \
  ATOMIC(max, U, false, b > old ? b : old); \
  ATOMIC(max, S, false, b > old ? b : old); \
  ATOMIC(add, U, true, old + b);            \
  ATOMIC(bit_and, U, false, (old & b));     \
  ATOMIC(bit_or, U, false, old | b);        \
  ATOMIC(bit_xor, U, false, old ^ b);       \
  ATOMIC(exch, U, false, b);                \
  ATOMIC(cas, U, false, old == b ? c : old)
ATOMICS_OF_WIDTH(u32, s32);
ATOMICS_OF_WIDTH(u64, s64);
ATOMIC(cas, u16, false, old == b ? c : old);
ATOMIC(inc, u32, false, old >= b ? 0 : old + 1);
ATOMIC(dec, u32, false, old == 0 || old > b ? b : old - 1);
ATOMIC(add, f64, false, old + b);
// The PTX manual says that on global memory, atom.add.f32 flushes subnormal inputs and results.
ATOMIC(add, f32, false, global ? flush(flush(old) + flush(b)) : old + b);
ATOMIC(add_f16, u16, false, Half::add(old, b));
ATOMIC(add_bf16, u16, false, Bfloat::add(old, b));
ATOMIC(add_f16x2, u32, false, Half::add_pairs(old, b));
ATOMIC(add_bf16x2, u32, false, Bfloat::add_pairs(old, b));
ATOMIC(min_f16, u16, false, Half::extreme(old, b, true));
ATOMIC(max_f16, u16, false, Half::extreme(old, b, false));
ATOMIC(min_bf16, u16, false, Bfloat::extreme(old, b, true));
ATOMIC(max_bf16, u16, false, Bfloat::extreme(old, b, false));
ATOMIC(min_f16x2, u32, false, Half::extremes(old, b, true));
ATOMIC(max_f16x2, u32, false, Half::extremes(old, b, false));
ATOMIC(min_bf16x2, u32, false, Bfloat::extremes(old, b, true));
ATOMIC(max_bf16x2, u32, false, Bfloat::extremes(old, b, false));
