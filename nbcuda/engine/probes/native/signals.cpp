// The order that atomics and volatile flags make.
#include "state.h"

namespace {

// A fence and then a store passes a thread's past on, to those that read the value or a later one.
// What comes with a lock counts only after a fence, and so does what is done under it.
void communicate(const Touch& touch, Channel& channel, bool takes_lock) {
  ThreadOrder& thread = touch.thread();
  u32 block = touch.state.index;
  if (touch.flags & Reads) {
    auto near = channel.near.find(block);
    Scoped got = {near == channel.near.end() ? nullptr : near->second,
                  touch.flags & OfBlock ? nullptr : channel.far};
    if (takes_lock && channel.is_lock && !(touch.flags & Acquires)) thread.pending = got;
    else if (!channel.is_lock || takes_lock || !(touch.flags & Swaps))
      thread.known = join(join(thread.known, got.near), got.far);
  }
  if (takes_lock) {
    has_signals = true;
    thread.lock = touch.address;
    thread.lock_fence = touch.flags & Acquires ? DeviceScope : NoScope;
    thread.has_used_lock = false;
  }
  if (!(touch.flags & Writes)) return;
  Scope scope = touch.flags & OfBlock ? BlockScope : DeviceScope;
  if (!takes_lock && thread.lock == touch.address && !(touch.flags & Swaps)) {
    channel.is_lock = true, thread.lock = 0;
    if (thread.has_used_lock) scope = std::min(scope, thread.lock_fence);
  }
  Scoped released = thread.released;
  if (touch.flags & Atomic && thread.just_fenced) {  // whoever reads its value comes after it too
    u32 number = touch.party.thread;
    const Past* own = &pasts.emplace_back(
        Past{number / WARP_SIZE, 1u << number % WARP_SIZE, now + 1, 0, {}, {released.near}});
    released = {own, released.far == released.near ? own : released.far};
  }
  const Past* far = join(released.far, touch.state.order.released);
  if (const Past* near = join(released.near, far); near && scope >= BlockScope)
    channel.near[block] = join(channel.near[block], near);
  if (scope == DeviceScope) channel.far = join(channel.far, far);
}

bool is_zero(const u8* bytes, u32 size) {
  return std::all_of(bytes, bytes + size, [](u8 x) { return !x; });
}

}  // namespace

void synchronise(Touch& touch) {
  const u8* operand = touch.value(touch.party.thread);
  ThreadOrder& thread = touch.thread();
  bool is_atomic = touch.flags & Atomic, swaps = touch.flags & Swaps;
  bool takes_lock = swaps && is_zero(touch.memory, touch.size) && is_zero(operand, touch.size);
  if (swaps && memcmp(touch.memory, operand, touch.size)) touch.flags &= ~Writes;
  bool signals = touch.flags & Polls || swaps ||
                 (is_atomic && touch.flags & Reads && is_zero(operand, touch.size));
  bool has_news = touch.flags & Writes && (thread.released.near || touch.state.order.released);
  auto& channels = touch.space == Space::Shared ? touch.state.channels : global_channels;
  auto found = signals || (has_news && (is_atomic || thread.just_fenced))
                   ? channels.try_emplace(touch.address).first
                   : channels.find(touch.address);
  if (found == channels.end()) return;
  touch.is_to_signal = found->second.is_signal |= signals;
  if (is_atomic || touch.is_to_signal || touch.flags & (Writes | Guesses))
    communicate(touch, found->second, takes_lock);
}
