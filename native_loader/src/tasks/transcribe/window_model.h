#pragma once

#include <map>
#include <vector>

#include "audio/segmenter.h"
#include "tasks/decoder_scorer.h"
#include "tasks/engine.h"
#include "tasks/transcribe/alignment.h"
#include "tasks/window_encoder.h"

namespace unity {

// The layers of a model that hears windows: it encodes one, and finds the times of its tokens.
class WindowModel {
  public:
    explicit WindowModel(const Engine& engine);

    int64_t window_samples() const { return encoder_.frontend.window_samples(); }
    Encoded encode(const Clip& clip) const;
    // Its hypotheses have the trails that `align` needs.
    DecoderScorer new_scorer(bool exact) const;

    // Aligns the tokens from the one at `first` on. The starts are in samples of the clip, and the
    // last is where the text ends.
    Alignment align(const Hypothesis& hypothesis, size_t first, const Clip& clip,
                    const Encoded& encoded) const;

  private:
    struct AligningLayer {
        const MultiheadAttention* attention;
        std::vector<int64_t> heads;
    };

    Executor& executor_;
    int32_t eos_;
    const WindowEncoder encoder_;
    TokenDecoder decoder_;
    std::vector<AligningLayer> aligning_;
};

}  // namespace unity
