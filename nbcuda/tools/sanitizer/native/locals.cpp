// The probes of a thread's local variables.
#include "state.h"

EXPORT void nbcuda_probe_frame(Warp* warp, u32, u32 mask, u64 frame) {
  state_of(warp).locals[warp->index].enter(mask, frame);
}

EXPORT void nbcuda_probe_variable(Warp* warp, u32 site, u32 mask, u64 begin, u64 size, u64 margin) {
  state_of(warp).locals[warp->index].declare(mask, begin, size, margin, stack_id(warp, site, 0));
}

// In the records of this function, the earlier side is the variable's declaration, and the address
// counts from the variable's start.
void check_local(const Warp* warp, u32 stack, u32 lanes, u32 flags, u64 address, u32 size) {
  auto report = [&](bool overruns, u32 guilty, u32 declaration, u64 offset) {
    RecordKind kind = overruns ? RecordKind::Overrun : RecordKind::Uninitialized;
    FOR_LANES(lane, guilty)
      record(kind, {stack, first_thread(warp) + lane}, {declaration}, Space::Local, offset);
  };
  bool needs_value = flags & Reads && !(flags & MayBeUnset);
  state_of(warp).locals[warp->index].access(lanes, address, size, flags & Writes, needs_value,
                                            report);
}

EXPORT void nbcuda_probe_unset(Warp* warp, u32 site, u32 mask) {
  FOR_LANES(lane, mask)
    record(RecordKind::UnsetRegister, {stack_id(warp, site, 0), first_thread(warp) + lane});
}
