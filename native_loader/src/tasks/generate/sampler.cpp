#include "tasks/generate/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "compute/scores.h"
#include "search/loops.h"

namespace unity {
namespace {

// Tokens this much less likely than the best, in nats, are one in a billion each, and are left out.
constexpr float horizon = 21;

// SplitMix64's finaliser.
uint64_t mixed(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

std::vector<float> penalized(const float* logits, int64_t size, const Tokens& tokens,
                             const unity_generate_options& o) {
    std::vector<float> scores(logits, logits + size);
    const size_t window =
        o.repeat_last_n < 0 ? tokens.size() : std::min<size_t>(o.repeat_last_n, tokens.size());
    for (auto token = tokens.end() - window; token != tokens.end(); ++token) {
        const float logit = logits[*token];
        scores[*token] = logit < 0 ? logit * o.repeat_penalty : logit / o.repeat_penalty;
    }
    for (const int32_t token : repeating_tokens(tokens, o.no_repeat_ngram))
        scores[token] = -INFINITY;
    return scores;
}

void keep_likeliest(std::vector<Candidate>& candidates, const unity_generate_options& o) {
    const size_t count = o.top_k ? std::min<size_t>(o.top_k, candidates.size()) : candidates.size();
    if (count == candidates.size() && o.top_p >= 1) return;
    std::partial_sort(candidates.begin(), candidates.begin() + count, candidates.end());
    double total = 0, sum = 0;
    for (size_t i = 0; i < count; ++i) total += std::exp(candidates[i].log_prob);
    size_t kept = 0;
    while (kept < count && (kept == 0 || sum < o.top_p * total)) {
        sum += std::exp(candidates[kept].log_prob);
        ++kept;
    }
    candidates.resize(kept);
}

}  // namespace

int32_t sample(const float* logits, int64_t size, const Tokens& tokens, uint64_t seed,
               const unity_generate_options& options) {
    const std::vector<float> scores = penalized(logits, size, tokens, options);
    const Candidate top = select_scores(scores.data(), size, {0, 0, 1, {}}).best[0];
    check_output_is_finite(!std::isnan(top.log_prob));
    if (options.temperature == 0) return top.token;

    std::vector<Candidate> candidates;
    for (int32_t token = 0; token < size; ++token) {
        const float score = (scores[token] - scores[top.token]) / options.temperature;
        if (score > -horizon) candidates.push_back({token, score});
    }
    keep_likeliest(candidates, options);
    const uint64_t stream = mixed(mixed(seed) + tokens.size());
    int32_t best = top.token;
    double best_score = -INFINITY;
    for (const auto& [token, log_prob] : candidates) {
        // The top 52 random bits give a number that is strictly between 0 and 1.
        const double uniform = ((mixed(stream + token * 0x9e3779b97f4a7c15) >> 12) + 0.5) * 0x1p-52;
        const double score = log_prob - std::log(-std::log(uniform));
        if (score > best_score) best = token;
        best_score = std::max(score, best_score);
    }
    return best;
}

}  // namespace unity
