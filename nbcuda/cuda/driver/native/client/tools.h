// A ToolLibrary is the sanitizer's or the profiler's shared object. If the tool is off, its path is
// empty and each call does nothing.
#pragma once
#include <dlfcn.h>

#include "driver.h"

class ToolLibrary {
 public:
  explicit ToolLibrary(const std::string& path)
      : library(path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)) {}
  explicit operator bool() const { return library; }

  template <class Result = void, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    if (!library) return Result();
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
  }

 private:
  void* library;
};

inline const ToolLibrary& sanitizer() {
  static ToolLibrary library(setup().sanitizer);
  return library;
}

// snapshot.cpp defines this, for the debugger.
void offer_snapshot(const msg::LaunchRecord& launch);

inline const ToolLibrary& profiler() {
  static ToolLibrary library(setup().profiler);
  return library;
}
