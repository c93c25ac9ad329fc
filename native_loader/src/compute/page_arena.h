#pragma once

#include <deque>
#include <mutex>

#include "base/system.h"

namespace unity {

// Memory for repacked weights or for caches, which is freed all together. Most of them are smaller
// than a huge page, so they can have such pages only by sharing them. Thread-safe.
class PageArena {
  public:
    // Returns `size_bytes` of memory, aligned to a cache line.
    char* allocate(size_t size_bytes);

  private:
    std::mutex mutex_;
    std::deque<PageBuffer> buffers_;
    char* next_ = nullptr;
    size_t bytes_left_ = 0;
    size_t total_bytes_ = 0;
};

}  // namespace unity
