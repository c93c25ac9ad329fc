#include "compute/scores.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/portable.h"
#include "base/system.h"

namespace unity {
namespace {

constexpr int64_t lanes = 16;
constexpr int64_t exps_at_once = 256;
// Whisper rules out over a thousand tokens, of which only a few are usually likely together.
constexpr int64_t usual_ruled_out = 32;

// Writes the largest value of each chunk into `peaks`. Returns whether any value is NaN.
UNITY_VECTORIZED bool chunk_peaks(const float* values, int64_t size, float* peaks) {
    int32_t largest_bits = 0;
    for (int64_t start = 0; start < size; start += logits_per_chunk) {
        // Flipping the low bits of a negative float makes integers order as the floats do.
        int32_t peak = INT32_MIN;
        for (int64_t i = start; i < std::min(size, start + logits_per_chunk); ++i) {
            int32_t bits;
            std::memcpy(&bits, values + i, sizeof(bits));
            largest_bits = std::max(largest_bits, bits & INT32_MAX);
            peak = std::max(peak, bits ^ (bits >> 31 & INT32_MAX));
        }
        peak ^= peak >> 31 & INT32_MAX;
        std::memcpy(peaks++, &peak, sizeof(peak));
    }
    return largest_bits > 0x7f800000;
}

UNITY_VECTORIZED double sum_of_exps(const float* values, int64_t size, float peak) {
    double total = 0;
    int64_t start = 0;
    for (; start + exps_at_once <= size; start += exps_at_once) {
        float exps[exps_at_once], sums[lanes] = {};
        for (int64_t i = 0; i < exps_at_once; ++i)
            exps[i] = exp_nonpositive(values[start + i] - peak);
        for (int64_t i = 0; i < exps_at_once; i += lanes) {
            for (int64_t lane = 0; lane < lanes; ++lane) sums[lane] += exps[i + lane];
        }
        for (const float sum : sums) total += sum;
    }
    for (; start < size; ++start) total += exp_nonpositive(values[start] - peak);
    return total;
}

// Returns a value that at least `k` of the peaks reach, and few more. Selecting among all of them
// would cost as much as finding them, so pairs are first joined, until there are a few times `k`.
float threshold_for(std::vector<float> peaks, size_t k) {
    if (k > peaks.size()) return -INFINITY;
    while (peaks.size() >= 6 * k) {
        const size_t half = peaks.size() / 2, rest = peaks.size() - half;
        for (size_t i = 0; i < half; ++i) peaks[i] = std::max(peaks[i], peaks[rest + i]);
        peaks.resize(rest);
    }
    std::nth_element(peaks.begin(), peaks.begin() + k - 1, peaks.end(), std::greater<>());
    return peaks[k - 1];
}

// Returns the `k` best tokens with their logits, best first.
std::vector<Candidate> top_tokens(const SummedLogits& logits, int64_t k) {
    k = std::clamp<int64_t>(k, 1, logits.size);
    const int64_t num_chunks = (logits.size + logits_per_chunk - 1) / logits_per_chunk;
    // The k-th best token is no worse than the k-th best peak, which rules out most chunks.
    const float threshold = threshold_for({logits.peaks, logits.peaks + num_chunks}, k);
    std::vector<int32_t> starts;
    for (int64_t chunk = 0; chunk < num_chunks; ++chunk) {
        if (logits.peaks[chunk] < threshold) continue;
        starts.push_back(chunk * logits_per_chunk);
        prefetch(logits.values + starts.back(), logits_per_chunk * sizeof(float));
    }
    std::vector<Candidate> best;
    for (const int32_t start : starts) {
        // This has no branch, as it would be hard to foresee.
        int32_t tokens[logits_per_chunk], count = 0;
        for (int32_t i = start; i < std::min(logits.size, start + logits_per_chunk); ++i) {
            tokens[count] = i;
            count += logits.values[i] >= threshold;
        }
        for (int32_t i = 0; i < count; ++i) best.push_back({tokens[i], logits.values[tokens[i]]});
    }
    std::nth_element(best.begin(), best.begin() + k - 1, best.end());
    best.resize(k);
    std::sort(best.begin(), best.end());
    return best;
}

// Drops the candidates that follow the last that the query asks for. Returns whether there were
// enough.
bool keep_asked(std::vector<Candidate>& best, const Query& query) {
    const std::vector<int32_t>* ruled_out = query.ruled_out;
    int64_t count = 0;
    for (size_t i = 0; i < best.size(); ++i) {
        if (ruled_out && std::binary_search(ruled_out->begin(), ruled_out->end(), best[i].token)) {
            continue;
        }
        if (++count >= query.num_best) {
            best.resize(i + 1);
            return true;
        }
    }
    return false;
}

Scores select_from(const SummedLogits& logits, const Query& query) {
    const auto [peak, multiple] = logits.sum;
    if (!std::isfinite(peak) || std::isnan(multiple)) return undefined_scores(query);
    const float log_sum = std::log(multiple);

    Scores scores;
    const int64_t num_ruled_out = query.ruled_out ? query.ruled_out->size() : 0;
    for (const int64_t num_spare : {std::min(usual_ruled_out, num_ruled_out), num_ruled_out}) {
        scores.best = top_tokens(logits, query.num_best + num_spare);
        if (keep_asked(scores.best, query)) break;
    }
    for (Candidate& each : scores.best) each.log_prob = each.log_prob - peak - log_sum;
    for (const int32_t token : query.wanted) {
        scores.wanted.push_back(logits.values[token] - peak - log_sum);
    }
    return scores;
}

}  // namespace

Scores undefined_scores(const Query& query) {
    return {{{0, NAN}}, std::vector<float>(query.wanted.size(), NAN)};
}

Scores select_scores(const float* logits, int64_t size, const Query& query) {
    std::vector<float> peaks((size + logits_per_chunk - 1) / logits_per_chunk);
    if (chunk_peaks(logits, size, peaks.data())) return undefined_scores(query);
    const float peak = *std::max_element(peaks.begin(), peaks.end());
    const LogitSum sum{peak, static_cast<float>(sum_of_exps(logits, size, peak))};
    return select_from({logits, size, peaks.data(), sum}, query);
}

LogitSum total_of(const LogitSum* parts, int64_t count) {
    float peak = -INFINITY;
    for (int64_t i = 0; i < count; ++i) peak = std::max(peak, parts[i].peak);
    double multiple = 0;
    for (int64_t i = 0; i < count; ++i) {
        multiple += parts[i].multiple * std::exp(parts[i].peak - peak);
    }
    return {peak, static_cast<float>(multiple)};
}

Scores rescore(const SummedLogits& logits, const Query& query, int64_t min_candidates,
               const ExactLogits& exact_logits) {
    const int64_t num_candidates = std::max(min_candidates, 3 * query.num_best);
    const Scores rough = select_from(logits, {0, 0, num_candidates, query.wanted, query.ruled_out});
    const Candidate top = rough.best[0];
    if (std::isnan(top.log_prob)) return rough;
    std::vector<int32_t> tokens;
    for (const Candidate& candidate : rough.best) tokens.push_back(candidate.token);
    tokens.insert(tokens.end(), query.wanted.begin(), query.wanted.end());
    std::sort(tokens.begin(), tokens.end());
    tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
    const std::vector<float> exact = exact_logits(tokens);

    // `head` is the sum over the rescored tokens, and `tail` the sum over the rest. Both are shares
    // of the approximate normaliser.
    const double rough_log_sum = double{logits.values[top.token]} - top.log_prob;
    double tail = 1, head = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
        tail -= std::exp(logits.values[tokens[i]] - rough_log_sum);
        head += std::exp(exact[i] - rough_log_sum);
    }
    const double log_sum = rough_log_sum + std::log(head + std::max(0.0, tail));

    Scores scores;
    for (size_t i = 0; i < tokens.size(); ++i)
        scores.best.push_back({tokens[i], static_cast<float>(exact[i] - log_sum)});
    for (const int32_t token : query.wanted) {
        const auto place = std::lower_bound(tokens.begin(), tokens.end(), token) - tokens.begin();
        scores.wanted.push_back(scores.best[place].log_prob);
    }
    std::stable_sort(
        scores.best.begin(), scores.best.end(),
        [](const Candidate& a, const Candidate& b) { return a.log_prob > b.log_prob; });
    keep_asked(scores.best, query);
    return scores;
}

}  // namespace unity
