#pragma once

#include <map>
#include <vector>

#include "audio/segmenter.h"
#include "tasks/decoder_scorer.h"
#include "tasks/engine.h"

namespace unity {

// The layers of a model that hears windows: it encodes one, and finds the times of its tokens.
class WindowModel {
  public:
    explicit WindowModel(const Engine& engine);

    int64_t window_samples() const { return frontend_.window_samples(); }
    Encoded encode(const Clip& clip) const;
    // Its hypotheses have the trails that `token_starts` needs.
    DecoderScorer new_scorer(bool exact) const;

    // Returns the sample of the clip at which each token starts, from the token at `first` on.
    // There is one more at the end, for where the last token before any EOS ends.
    std::vector<int64_t> token_starts(const Hypothesis& hypothesis, size_t first, const Clip& clip,
                                      const Encoded& encoded) const;

  private:
    struct AligningLayer {
        const MultiheadAttention* attention;
        std::vector<int64_t> heads;
    };

    Executor& executor_;
    int32_t eos_;
    const LogMelFrontend& frontend_;
    const Stack& encoder_;
    TokenDecoder decoder_;
    std::vector<AligningLayer> aligning_;
};

}  // namespace unity
