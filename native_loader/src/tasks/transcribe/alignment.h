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

struct Alignment {
    std::vector<int64_t> starts;  // The position at which each step starts. They never go back.
    // The share of each step's attention that lies around its start. It is about a half for a word
    // that was heard, and under a tenth for one that was made up.
    std::vector<float> focus;
};

Alignment align_steps(const HeadWeights& weights, const Share& share);

}  // namespace unity
