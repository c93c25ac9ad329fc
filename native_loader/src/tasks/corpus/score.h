// How likely a model finds given translations.
#pragma once

#include <string_view>
#include <vector>

#include "model/network.h"
#include "tasks/failures.h"
#include "tasks/lexicon.h"

namespace unity {

struct TextPair {
    std::string_view source;
    std::string_view target;
};

struct PairScore {
    Tokens tokens;  // Of the target, without the forced prefix.
    std::vector<float> step_scores;
    bool is_truncated = false;
    bool has_unknown = false;
};

// Checks the options as `score_pairs` does, and returns the direction that they ask for.
Direction scoring_direction(const Network& model, const Lexicon& lexicon, Executor& executor,
                            const unity_options& options);

std::vector<PairScore> score_pairs(const Network& model, const Lexicon& lexicon, Executor& executor,
                                   const std::vector<TextPair>& pairs, const unity_options& options,
                                   Failures& failures);

}  // namespace unity
