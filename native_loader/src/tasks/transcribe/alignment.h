// Finds when each token was spoken, from the decoder's attention to the encoder's output.
#pragma once

#include <cstdint>
#include <vector>

#include "file/part.h"

namespace unity {

// Each head has a row of weights for each step, and the rows are `stride` apart.
struct HeadWeights {
    std::vector<const float*> heads;
    int64_t num_steps, num_positions, stride;
};

// Returns the position at which each step starts. They never go back.
std::vector<int64_t> align_steps(const HeadWeights& weights, const Share& share);

}  // namespace unity
