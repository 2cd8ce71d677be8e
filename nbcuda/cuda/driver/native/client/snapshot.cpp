// Saves device memory before a launch, so that the debugger can run that launch again in Python.
#include <fcntl.h>
#include <unistd.h>

#include "client/tools.h"

void offer_snapshot(const msg::LaunchRecord& launch) {
  std::string path = ask(msg::OfferSnapshot{launch});
  if (path.empty()) return;
  int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  u64 end = 0;
  bool is_whole = file >= 0;
  // Memory that is reserved but not mapped cannot be read, and stays a hole of zeros.
  auto append = [&](const void* data, u64 size) {
    for (u64 done = 0; is_whole && done < size;) {
      ssize_t count = pwrite(file, static_cast<const char*>(data) + done, size - done, end + done);
      if (count > 0) done += count;
      else if (errno == EFAULT) done += getpagesize() - (u64(data) + done) % getpagesize();
      else is_whole = errno == EINTR;
    }
    end += size;
  };
  for (u64 slot = 0; slot < GLOBAL_SLOTS; slot++) {
    const Region& region = global_regions()[slot];
    if (!region.host || (region.begin >> GLOBAL_SHIFT) % GLOBAL_SLOTS != slot) continue;
    u64 header[] = {region.begin, region.size};
    append(header, sizeof header);
    append(region.host, region.size);
  }
  // The server takes a missing file to mean that the memory could not be saved.
  if (!is_whole || ftruncate(file, end)) unlink(path.c_str());
  close(file);
}
