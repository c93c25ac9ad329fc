#include "audio/mel_spectrogram.h"

#include <algorithm>
#include <cmath>

#include "audio/filterbank.h"
#include "base/mel_filters.h"
#include "base/system.h"

namespace unity {
namespace {

constexpr int64_t frame_length = Filterbank::frame_samples, half_frame = frame_length / 2;
constexpr int64_t num_frequencies = half_frame + 1;
constexpr int64_t frames_at_once = 32;
constexpr float lowest_log = -10, log_range = 8;
constexpr float loudest_sample = 1e6;  // Its energy is still finite.

// A value of several frames side by side, so that the loops over them become vectors.
struct Frames {
    float at[frames_at_once];
};

// 400 is no power of two, and in vectors the plain transform takes only milliseconds for a window.
// `even` and `odd` are the sums and differences of the samples that mirror each other.
UNITY_VECTORIZED void power_spectrum(const Frames* even, const Frames* odd, const float* cosines,
                                     const float* sines, Frames* powers) {
    for (int64_t k = 0; k < num_frequencies; ++k) {
        float real[frames_at_once] = {}, imaginary[frames_at_once] = {};
        for (int64_t n = 0; n < num_frequencies; ++n, ++cosines, ++sines) {
#pragma GCC unroll 8
            for (int64_t i = 0; i < frames_at_once; ++i) real[i] += *cosines * even[n].at[i];
#pragma GCC unroll 8
            for (int64_t i = 0; i < frames_at_once; ++i) imaginary[i] += *sines * odd[n].at[i];
        }
        for (int64_t i = 0; i < frames_at_once; ++i) {
            powers[k].at[i] = real[i] * real[i] + imaginary[i] * imaginary[i];
        }
    }
}

}  // namespace

MelSpectrogram::MelSpectrogram(int64_t num_bins) {
    constexpr double turn = 2 * 3.14159265358979323846;
    for (int64_t k = 0; k < num_frequencies; ++k) {
        window_.push_back(0.5 -
                          0.5 * std::cos(turn * k / frame_length));  // Half of Hann's, periodic.
        for (int64_t n = 0; n < num_frequencies; ++n) {
            cosines_.push_back(std::cos(turn * k * n / frame_length));
            sines_.push_back(std::sin(turn * k * n / frame_length));
        }
    }
    for (int64_t bin = 0; bin < num_bins; ++bin) {
        const std::vector<float> weights = mel_filter(bin, num_bins);
        const auto is_positive = [](float weight) { return weight > 0; };
        const auto first = std::find_if(weights.begin(), weights.end(), is_positive);
        const auto end = std::find_if_not(first, weights.end(), is_positive);
        triangles_.push_back({first - weights.begin(), {first, end}});
    }
}

std::vector<float> MelSpectrogram::features(const float* samples, int64_t num_samples,
                                            int64_t num_frames, const Share& share) const {
    constexpr int64_t hop = Filterbank::hop_samples;
    const int64_t num_bins = triangles_.size(), last = num_frames * hop - 1;
    const auto sample = [&](int64_t index) {
        index = std::abs(last - std::abs(last - index));  // Both ends are reflected.
        return index < num_samples ? std::clamp(samples[index], -loudest_sample, loudest_sample)
                                   : 0;
    };
    std::vector<float> logs(num_frames * num_bins, lowest_log);
    const int64_t num_heard = std::min(num_frames, (num_samples + half_frame) / hop + 1);
    share((num_heard + frames_at_once - 1) / frames_at_once, [&](int64_t task) {
        std::vector<Frames> even(num_frequencies), odd(num_frequencies), powers(num_frequencies);
        const int64_t first = task * frames_at_once;
        const int64_t count = std::min(frames_at_once, num_heard - first);
        for (int64_t i = 0; i < count; ++i) {
            const int64_t start = (first + i) * hop - half_frame;
            for (int64_t n = 1; n < half_frame; ++n) {
                const float early = sample(start + n), late = sample(start + frame_length - n);
                even[n].at[i] = (early + late) * window_[n];
                odd[n].at[i] = (early - late) * window_[n];
            }
            even[half_frame].at[i] = sample(start + half_frame);
        }
        power_spectrum(even.data(), odd.data(), cosines_.data(), sines_.data(), powers.data());
        for (int64_t bin = 0; bin < num_bins; ++bin) {
            const Triangle& triangle = triangles_[bin];
            Frames energy = {};
            for (size_t k = 0; k < triangle.weights.size(); ++k) {
                for (int64_t i = 0; i < frames_at_once; ++i) {
                    energy.at[i] += triangle.weights[k] * powers[triangle.first + k].at[i];
                }
            }
            for (int64_t i = 0; i < count; ++i) {
                logs[(first + i) * num_bins + bin] = std::log10(std::max(1e-10f, energy.at[i]));
            }
        }
    });
    const float floor = *std::max_element(logs.begin(), logs.end()) - log_range;
    for (float& value : logs) value = (std::max(value, floor) + 4) / 4;
    return logs;
}

}  // namespace unity
