// Says a translation aloud.
#pragma once

#include <memory>
#include <vector>

#include "tasks/decoder_scorer.h"
#include "tasks/engine.h"

namespace unity {

struct Speech {
    std::vector<int32_t> units;
    std::vector<float> samples;  // Empty if the caller took them as they came.
    bool is_cut = false;
    int64_t num_dropped = 0;  // How many of the unit model's tokens stood for no sound.
};

class Speaker {
  public:
    virtual ~Speaker() = default;

    // Adds to `speech` the sound of `text`, which is the decoder's whole output for `source`.
    virtual void speak(const TokenDecoder& decoder, const Encoded& source, const Tokens& text,
                       size_t translation, Speech& speech) const = 0;
};

// Throws if the build cannot speak, or the file cannot speak `language`, which may be null.
std::unique_ptr<Speaker> make_speaker(const Engine& engine, const unity_options& options,
                                      const Language* language);

}  // namespace unity
