// Turns off RTLD_DEEPBIND, which AddressSanitizer refuses, for the dlopen of NVIDIA's libcurand.
#include <dlfcn.h>
#undef RTLD_DEEPBIND
#define RTLD_DEEPBIND 0
