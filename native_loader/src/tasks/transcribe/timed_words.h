#pragma once

#include <vector>

#include "audio/segmenter.h"
#include "tasks/lexicon.h"
#include "tasks/translate/translation.h"

namespace unity {

// The tokens that a search wrote for a clip, without those that start and end every target.
struct TimedTokens {
    TimedTokens without_first(size_t count) const;

    Tokens tokens;
    std::vector<float> log_probs;
    std::vector<int64_t> starts;  // In samples of the clip. There is one more, for the end.
    std::vector<float> focus;     // As in `Alignment`.
};

// Returns the words, with their times in the recording. In a language that has no spaces between
// words, each run of tokens that spells whole characters is a word.
std::vector<Word> timed_words(const TimedTokens& written, const Tokenizer& tokenizer,
                              const Language& language, const Clip& clip, const Loudness& loudness);

}  // namespace unity
