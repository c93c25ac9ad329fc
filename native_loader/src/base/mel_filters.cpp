#include "base/mel_filters.h"

#include <algorithm>
#include <cmath>

namespace unity {
namespace {

constexpr double highest_hz = 8000;

// Slaney's scale is linear up to 1 kHz, which is 15, and logarithmic above.
double slaney_mel(double hz) {
    return hz < 1000 ? hz * 0.015 : 15 + 27 * std::log(hz / 1000) / std::log(6.4);
}

double slaney_hz(double mel) {
    return mel < 15 ? mel / 0.015 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

}  // namespace

std::vector<float> mel_filter(int64_t bin, int64_t num_bins) {
    const double spacing = slaney_mel(highest_hz) / (num_bins + 1);
    const double low = slaney_hz(bin * spacing), centre = slaney_hz((bin + 1) * spacing);
    const double high = slaney_hz((bin + 2) * spacing);
    std::vector<float> weights;
    for (int64_t k = 0; k < num_mel_frequencies; ++k) {
        const double hz = k * highest_hz / (num_mel_frequencies - 1);
        const double height = std::min((hz - low) / (centre - low), (high - hz) / (high - centre));
        weights.push_back(std::max(height, 0.0) * 2 / (high - low));
    }
    return weights;
}

}  // namespace unity
