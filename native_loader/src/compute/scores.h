// The best tokens of a step, and their log-probabilities.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "compute/logit_sum.h"

namespace unity {

struct Candidate {
    int32_t token;
    float log_prob;

    // The likelier comes first, and of two that are as likely, the lower token.
    bool operator<(const Candidate& other) const {
        return log_prob > other.log_prob || (log_prob == other.log_prob && token < other.token);
    }
};

struct Query {
    // The index of the last step's query that this one continues. An input that was added since
    // that step has no such query, so new inputs are numbered after those queries, in their order.
    int32_t parent;
    int32_t token;
    int64_t num_best;
    std::vector<int32_t> wanted;  // Tokens to score whether or not they are among the best.
    // Null, or sorted tokens that the caller has no use for. They keep their probability, and may
    // be listed among the best, but do not count towards `num_best`.
    const std::vector<int32_t>* ruled_out = nullptr;
};

// What a scorer noted at one step of a sequence, and through `earlier` at the steps before.
struct Trail {
    std::shared_ptr<const Trail> earlier;
    std::vector<float> values;
};

struct Scores {
    std::vector<Candidate> best;  // Best first.
    std::vector<float> wanted;
    std::shared_ptr<const Trail> trail = {};
};

// Returns the answer for logits that are not finite, in which every score is NaN.
Scores undefined_scores(const Query& query);

// Returns the log-probabilities of the best and the wanted tokens. It does log-softmax and top-k
// together, so the other tokens' are never written out. Bad values never make it throw: a NaN among
// the logits gives NaN scores.
Scores select_scores(const float* logits, int64_t size, const Query& query);

// One position's logits, and what a pass over them has found.
struct SummedLogits {
    const float* values;
    int64_t size;
    const float* peaks;  // The largest of each chunk.
    LogitSum sum;
};

LogitSum total_of(const LogitSum* parts, int64_t count);

// `rescore` returns what `select_scores` does, from logits that are only approximate. It asks
// `exact_logits` for at least `min_candidates` of the best tokens, and for the wanted ones. The
// other tokens count in the normaliser with their approximate logits.
using ExactLogits = std::function<std::vector<float>(const std::vector<int32_t>& tokens)>;
Scores rescore(const SummedLogits& logits, const Query& query, int64_t min_candidates,
               const ExactLogits& exact_logits);

}  // namespace unity
