#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace unity {

// Kaldi's log-mel filterbank with its default options and no dither, for 16 kHz audio.
class Filterbank {
  public:
    static constexpr int64_t sample_rate = 16000;
    static constexpr int64_t frame_samples = 400;
    static constexpr int64_t hop_samples = 160;
    static constexpr int64_t max_bins = 256;

    explicit Filterbank(int64_t num_bins);

    static int64_t count_frames(int64_t num_samples);

    // Returns one row of bins for each frame. The samples must be in [-1, 1].
    std::vector<float> log_mel(const float* samples, int64_t num_samples) const;

    // Shifts and scales each bin, so that over the frames its mean is 0 and its unbiased standard
    // deviation is 1.
    void standardize(std::vector<float>& frames) const;

  private:
    static constexpr int64_t fft_size = 512;
    using Spectrum = std::vector<std::complex<double>>;

    struct Triangle {
        int64_t first;
        std::vector<double> weights;
    };

    void transform(const float* frame, Spectrum& spectrum) const;

    std::vector<double> window_;
    std::vector<int> bit_reversed_;
    Spectrum twiddles_;
    std::vector<Triangle> triangles_;
};

}  // namespace unity
