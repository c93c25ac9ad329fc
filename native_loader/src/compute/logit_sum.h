#pragma once

#include <cstdint>

namespace unity {

// The search for the best logits first finds the largest of each chunk, which rules out most.
constexpr int64_t logits_per_chunk = 64;

// The sum of the exponentials of some logits, as a multiple of that of the largest.
struct LogitSum {
    float peak;
    float multiple;
};

}  // namespace unity
