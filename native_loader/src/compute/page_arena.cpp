#include "compute/page_arena.h"

#include <algorithm>
#include <cstdint>

namespace unity {
namespace {

constexpr size_t line_bytes = 64;
constexpr size_t huge_page_bytes = 2 << 20;
constexpr size_t max_step_bytes = 64 << 20;

size_t rounded_up(size_t size, size_t step) {
    return (size + step - 1) / step * step;
}

}  // namespace

char* PageArena::allocate(size_t size_bytes) {
    const std::lock_guard lock(mutex_);
    size_bytes = rounded_up(size_bytes, line_bytes);
    if (size_bytes > bytes_left_) {
        const size_t wanted = std::max(size_bytes, std::min(total_bytes_, max_step_bytes));
        const size_t usable = rounded_up(wanted, huge_page_bytes);
        char* start = static_cast<char*>(buffers_.emplace_back(usable + huge_page_bytes).data());
        const auto address = reinterpret_cast<uintptr_t>(start);
        next_ = start + (rounded_up(address, huge_page_bytes) - address);
        bytes_left_ = usable;
        total_bytes_ += usable;
    }
    char* allocated = next_;
    next_ += size_bytes;
    bytes_left_ -= size_bytes;
    return allocated;
}

}  // namespace unity
