#pragma once

#include <cstdint>
#include <vector>

#include "file/part.h"

namespace unity {

// Whisper's features: Slaney's mel bins of centred frames, on a log scale of limited range.
class MelSpectrogram {
  public:
    explicit MelSpectrogram(int64_t num_bins);

    // Returns `num_frames` rows of bins, for 16 kHz samples that are padded with zeros to fill
    // them.
    std::vector<float> features(const float* samples, int64_t num_samples, int64_t num_frames,
                                const Share& share) const;

  private:
    struct Triangle {
        int64_t first;
        std::vector<float> weights;
    };

    std::vector<float> window_, cosines_, sines_;
    std::vector<Triangle> triangles_;
};

}  // namespace unity
