#pragma once

#include <cstddef>
#include <string_view>

namespace unity {

// Of indices, from `start` up to but without `end`.
struct Range {
    size_t start;
    size_t end;
};

inline std::u32string_view part(std::u32string_view text, Range range) {
    return text.substr(range.start, range.end - range.start);
}

}  // namespace unity
