#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

namespace unity {

// Returns a container's size. A plain conversion would wrap around where `size_t` has 32 bits, and
// leave too little room.
inline size_t checked_size(uint64_t count) {
    if (static_cast<size_t>(count) != count) throw std::bad_alloc();
    return count;
}

}  // namespace unity
