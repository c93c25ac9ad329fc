// How likely a model finds given translations.
#pragma once

#include <vector>

#include "model/network.h"
#include "tasks/failures.h"
#include "tasks/lexicon.h"

namespace unity {

struct PairScore {
    Tokens tokens;  // Of the target, without the forced prefix.
    std::vector<float> step_scores;
    bool is_truncated = false;
    bool has_unknown = false;
};

std::vector<PairScore> score_pairs(const Network& model, const Lexicon& lexicon, Executor& executor,
                                   const Texts& sources, const Texts& targets,
                                   const unity_options& options, Failures& failures);

}  // namespace unity
