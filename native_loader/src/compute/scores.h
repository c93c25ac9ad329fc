// The best tokens of a step, and their log-probabilities.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace unity {

struct Candidate {
    int32_t token;
    float log_prob;
};

struct Query {
    // The query of the last step that this continues. Inputs that are new since then come after
    // those queries, in their order.
    int32_t parent;
    int32_t token;
    int64_t num_best;
    std::vector<int32_t> wanted;  // Tokens to score whether or not they are among the best.
};

struct Scores {
    std::vector<Candidate> best;  // Best first.
    std::vector<float> wanted;
};

// The answer when the logits are not finite: every score is NaN.
Scores undefined_scores(const Query& query);

// Log-softmax and top-k together, without writing the log-probabilities out. Never throws for bad
// values: NaN among the logits gives NaN scores.
Scores select_scores(const float* logits, int64_t size, const Query& query);

// As `select_scores`, from logits that are only approximate. At least `min_candidates` of the best,
// and the wanted ones, are replaced by `exact_logits`, and the rest stay in the normaliser as they
// are.
using ExactLogits = std::function<std::vector<float>(const std::vector<int32_t>& tokens)>;
Scores rescore(const float* rough_logits, int64_t size, const Query& query, int64_t min_candidates,
               const ExactLogits& exact_logits);

}  // namespace unity
