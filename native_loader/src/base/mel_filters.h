#pragma once

#include <cstdint>
#include <vector>

namespace unity {

// A frame of 400 samples at 16 kHz has this many.
constexpr int64_t num_mel_frequencies = 201;

// Returns the weight of each frequency in one of `num_bins` triangles of equal area, which are
// evenly spaced on Slaney's mel scale.
std::vector<float> mel_filter(int64_t bin, int64_t num_bins);

}  // namespace unity
