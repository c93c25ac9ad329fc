#pragma once

#include <cstdint>
#include <vector>

#include "kernels/kernels.h"

namespace unity {

// New positions of one head. Rows of the inputs are `input_stride` apart.
struct CausalStep {
    const float *queries, *keys, *values;
    int64_t input_stride;
    float* output;
    int64_t output_stride;
    int64_t head_dim;
    int64_t first_position, count;
    float slope;  // Of ALiBi.
    float clip;
};

// The keys and values of one head of one sequence, in pages of 32 positions.
class HeadCache {
  public:
    // Overwrites whatever was at these positions. A query's result has the same bits whichever
    // others come with it, which is what lets a draft be checked without changing the output.
    void attend(const CausalStep& step);

  private:
    std::vector<CacheLine> pages_;
};

}  // namespace unity
