#pragma once

#include <cstddef>

namespace unity {

// Of indices, from `start` up to but without `end`.
struct Range {
    size_t start;
    size_t end;
};

}  // namespace unity
