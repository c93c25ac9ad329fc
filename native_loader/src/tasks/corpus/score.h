// How likely a model finds given translations.
#pragma once

#include <vector>

#include "tasks/engine.h"
#include "tasks/failures.h"

namespace unity {

struct PairScore {
    Tokens tokens;  // Of the target, without the forced prefix.
    std::vector<float> step_scores;
    bool is_truncated = false;
    bool has_unknown = false;
};

std::vector<PairScore> score_pairs(const Engine& engine, const Texts& sources, const Texts& targets,
                                   const unity_options& options, Failures& failures);

}  // namespace unity
