// The local variables of one warp. rewriting.py has given each a red zone, or margin, on both
// sides.
#pragma once
#include <vector>

#include "core.h"

class LocalVariables {
 public:
  // A function has started, so any variable from `frame` on belonged to a call that has returned.
  void enter(u32 lanes, u64 frame) {
    for (Variable& local : variables)
      if (local.begin >= frame) local.lanes &= ~lanes;
    while (!variables.empty() && !variables.back().lanes) variables.pop_back();
  }

  void declare(u32 lanes, u64 begin, u64 size, u64 margin, u32 stack) {
    variables.push_back({begin, size, margin, lanes, stack, std::vector<u32>(size, lanes)});
  }

  // All of `lanes` access the same address, each in its own local memory. `report` gets whether the
  // access overruns or else reads what is unset, the lanes, the declaration's stack trace, and the
  // offset from the variable's start.
  template <class Report>
  void access(u32 lanes, u64 address, u32 size, bool writes, bool needs_value, Report report) {
    for (auto local = variables.rbegin(); lanes && local != variables.rend(); ++local) {
      u64 offset = address - local->begin;
      u32 owners = lanes & local->lanes;
      if (!owners || offset + local->margin >= local->size + 2 * local->margin) continue;
      lanes &= ~owners;
      if (offset >= local->size || local->size - offset < size) {
        report(true, owners, local->stack, offset);
        continue;
      }
      u32 unset = owners;
      for (u64 at = offset; at < offset + size; at++) {
        unset &= local->unset[at];
        if (writes) local->unset[at] &= ~owners;
      }
      if (needs_value && unset) report(false, unset, local->stack, offset);
    }
  }

 private:
  struct Variable {
    u64 begin, size, margin;
    u32 lanes, stack;
    std::vector<u32> unset;  // Each byte has a mask of the lanes that have not written it.
  };
  std::vector<Variable> variables;
};
