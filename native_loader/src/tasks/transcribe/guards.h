// Tells what is wrong with the text of a window.
#pragma once

#include <optional>

#include "tasks/transcribe/timed_words.h"

namespace unity {

// Returns whether the text was made up for sound that is no speech. `loop` is from `find_loop`.
// The last two are the model's probabilities for no speech, and for its likeliest language.
bool is_invented(const TimedTokens& written, std::optional<size_t> loop, float no_speech,
                 float language);

// Returns whether the model wrote the text readily. If that seems invented, it may be a few real
// words in much music, which alignment has put in the wrong place.
bool is_fluent(const TimedTokens& written, std::optional<size_t> loop, float no_speech);

// Returns the token at which the text starts to say again what it has said, if it does.
std::optional<size_t> find_loop(const TimedTokens& written, unity_stop_reason stop_reason);

// Returns whether it repeats a few words several times over. That may be what was said.
bool stutters(const TimedTokens& written);

struct SampleRange {
    int64_t start, end;
};

// Returns the stretch of the clip that has the most sound without a word, if that is much.
std::optional<SampleRange> find_gap(const TimedTokens& written, const Loudness& loudness,
                                    bool is_translated);

// Returns the quietest sample within `reach` samples of `wanted`.
int64_t quietest_near(int64_t wanted, int64_t reach, const Loudness& loudness);

}  // namespace unity
