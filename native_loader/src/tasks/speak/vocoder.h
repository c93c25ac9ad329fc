// Turns units into samples.
#pragma once

#include <functional>

#include "layers/hifi_gan.h"
#include "layers/units.h"
#include "model/network.h"
#include "tasks/speak/settings.h"

namespace unity {

using Units = std::vector<int32_t>;
using SampleWriter = std::function<void(const std::vector<float>& samples)>;

struct Voice {
    int32_t language;
    int32_t speaker;
};

class Vocoder {
  public:
    explicit Vocoder(const Network& model);

    int64_t num_units() const { return unit_embedding_.num_embeddings; }
    // `language` must be one that it speaks. A `speaker` of -1 means that language's own.
    Voice voice(std::string_view language, int32_t speaker) const;

    // Writes the sound a chunk at a time, so memory does not grow with its length.
    void vocode(Executor& executor, const Units& units, Voice voice,
                const SampleWriter& write) const;

  private:
    // Returns the unit of each frame, by repeating each unit for as many frames as it lasts.
    Units repeated(Executor& executor, const Units& units) const;

    const Embedding& language_embedding_;
    const Embedding& unit_embedding_;
    const Embedding& speaker_embedding_;
    const HifiGan& hifi_gan_;
    const VariancePredictor* duration_predictor_ = nullptr;  // Null if a unit is one frame.
    Table languages_;
    Table default_speakers_;
};

}  // namespace unity
