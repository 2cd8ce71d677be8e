// Each library's build.py generates these tables from the toolkit, as the library is linked.
// A null name ends a list.
#pragma once

struct ErrorName {
  int code;
  const char *name, *text;
};
struct NamedNumber {
  const char* name;
  int number;
};
struct EntryPoint {
  const char *name, *symbol;
  int version;  // From this version of CUDA on, the name stands for the symbol.
};

extern const ErrorName DRIVER_ERRORS[];
extern const NamedNumber DEVICE_ATTRIBUTES[];
extern const EntryPoint ENTRY_POINTS[];
extern const char PYTHON[];

extern const ErrorName RUNTIME_ERRORS[];  // Only the runtime library has this list.
