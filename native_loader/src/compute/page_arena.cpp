#include "compute/page_arena.h"

#include <ggml.h>

#include <algorithm>
#include <cstdint>

namespace unity {
namespace {

constexpr size_t line_bytes = 64;
constexpr size_t huge_page_bytes = 2 << 20;
constexpr size_t max_step_bytes = 64 << 20;

}  // namespace

char* PageArena::allocate(size_t size_bytes) {
    const std::lock_guard lock(mutex_);
    // It has no huge pages, and all that is reserved counts as used.
    if (is_web_assembly) return static_cast<char*>(buffers_.emplace_back(size_bytes).data());
    size_bytes = GGML_PAD(size_bytes, line_bytes);
    if (size_bytes > bytes_left_) {
        const size_t wanted = std::max(size_bytes, std::min(total_bytes_, max_step_bytes));
        const size_t usable = GGML_PAD(wanted, huge_page_bytes);
        char* start = static_cast<char*>(buffers_.emplace_back(usable + huge_page_bytes).data());
        const auto address = reinterpret_cast<uintptr_t>(start);
        next_ = start + (GGML_PAD(address, huge_page_bytes) - address);
        bytes_left_ = usable;
        total_bytes_ += usable;
    }
    char* allocated = next_;
    next_ += size_bytes;
    bytes_left_ -= size_bytes;
    return allocated;
}

}  // namespace unity
