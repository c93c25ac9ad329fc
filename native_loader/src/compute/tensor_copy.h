#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "compute/page_arena.h"
#include "file/part.h"

namespace unity {

// A tensor's bytes in memory. Each block is read from the file when it is first wanted, so a table
// of which few rows are used takes little memory. Thread-safe.
class TensorCopy {
  public:
    // With an `arena`, the memory comes from there, and outlasts this object.
    explicit TensorCopy(const TensorData& data, PageArena* arena = nullptr);

    // Returns at most `count` bytes from `start`. They last as long as this object.
    std::string_view bytes(size_t start, size_t count) const;
    std::string_view all_bytes(const Share& share) const;
    bool is_complete() const { return num_missing_ == 0; }

  private:
    void read_missing(size_t first_block, size_t end_block) const;

    const TensorData& data_;
    std::optional<PageBuffer> own_memory_;
    char* memory_;
    mutable std::vector<std::atomic<bool>> has_block_;
    mutable std::atomic<size_t> num_missing_;
    // Chunks take these in turn, so that threads seldom wait for each other.
    mutable std::array<std::mutex, 31> mutexes_;
};

}  // namespace unity
