// This is Whisper's own method: each head's weights are standardized over the steps and smoothed
// over time, and dynamic time warping finds the best path through their sum.
#include "tasks/transcribe/alignment.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/system.h"

namespace unity {
namespace {

constexpr int64_t median_width = 7, median_reach = median_width / 2;
// Focus counts these positions before a step's start and after it, which are 0.8 s together.
constexpr int64_t focus_before = 10, focus_after = 30;
// Where all the heads align because nobody has chosen, only a few follow the speech.
constexpr size_t max_focused_heads = 10;

// `values` has `median_reach` more at each end.
UNITY_VECTORIZED void median_filter(const float* values, int64_t size, float* __restrict medians) {
    for (int64_t i = 0; i < size; ++i) {
        float v[median_width];
#pragma GCC unroll 7
        for (int k = 0; k < median_width; ++k) v[k] = values[i + k];
        // Four passes of bubble sort, which have no branches.
#pragma GCC unroll 4
        for (int end = median_width - 1; end >= median_reach; --end) {
#pragma GCC unroll 6
            for (int k = 0; k < end; ++k) {
                const float a = v[k], b = v[k + 1];
                v[k] = a < b ? a : b;
                v[k + 1] = a > b ? a : b;
            }
        }
        medians[i] = v[median_reach];
    }
}

std::vector<float> smoothed(const float* head, const HeadWeights& weights) {
    const auto& [heads, num_steps, size, stride] = weights;
    std::vector<double> means(size), factors(size);
    for (const float* row = head; row != head + num_steps * stride; row += stride) {
        for (int64_t i = 0; i < size; ++i) {
            means[i] += row[i];
            factors[i] += double{row[i]} * row[i];
        }
    }
    for (int64_t i = 0; i < size; ++i) {
        means[i] /= num_steps;
        const double variance = factors[i] / num_steps - means[i] * means[i];
        factors[i] = variance > 0 ? 1 / std::sqrt(variance) : 0;
    }
    std::vector<float> result(num_steps * size), padded(size + 2 * median_reach);
    float* standard = &padded[median_reach];
    for (int64_t step = 0; step < num_steps; ++step, head += stride) {
        for (int64_t i = 0; i < size; ++i) standard[i] = (head[i] - means[i]) * factors[i];
        for (int64_t k = 1; k <= median_reach; ++k) {  // Both ends are reflected.
            standard[-k] = standard[std::min(k, size - 1)];
            standard[size - 1 + k] = standard[std::max<int64_t>(size - 1 - k, 0)];
        }
        median_filter(padded.data(), size, &result[step * size]);
    }
    return result;
}

// The path runs from the first step and position to the last, and gathers the most of `gains`.
std::vector<int64_t> best_path(const std::vector<float>& gains, int64_t num_steps, int64_t size) {
    enum Move : char { both, next_step, next_position };
    std::vector<Move> moves(gains.size());
    std::vector<float> above(size + 1, -INFINITY), totals(size + 1, -INFINITY);
    above[0] = 0;
    for (int64_t step = 0; step < num_steps; ++step) {
        totals[0] = -INFINITY;
        for (int64_t i = 0; i < size; ++i) {
            const float by_both = above[i], by_step = above[i + 1], by_position = totals[i];
            const float best = std::max({by_both, by_step, by_position});
            moves[step * size + i] = best == by_position ? next_position
                                     : best == by_step   ? next_step
                                                         : both;
            totals[i + 1] = best + gains[step * size + i];
        }
        std::swap(above, totals);
    }
    std::vector<int64_t> starts(num_steps);
    for (int64_t step = num_steps - 1, i = size - 1; step > 0 && i > 0;) {
        const Move move = moves[step * size + i];
        if (move != next_position) starts[step--] = i;
        if (move != next_step) --i;
    }
    return starts;
}

std::vector<float> focus_of(const HeadWeights& weights, const std::vector<int64_t>& starts) {
    std::vector<std::pair<float, std::vector<float>>> heads;  // Each one's total, and its steps.
    for (const float* row : weights.heads) {
        auto& [total, steps] = heads.emplace_back();
        for (const int64_t start : starts) {
            const int64_t first = std::max<int64_t>(0, start - focus_before);
            const int64_t end = std::min(weights.num_positions, start + focus_after);
            total += steps.emplace_back(std::accumulate(row + first, row + end, 0.f));
            row += weights.stride;
        }
    }
    std::sort(heads.rbegin(), heads.rend());
    heads.resize(std::min(heads.size(), max_focused_heads));
    std::vector<float> focus(starts.size());
    for (const auto& [total, steps] : heads) {
        for (size_t i = 0; i < steps.size(); ++i) focus[i] += steps[i] / heads.size();
    }
    return focus;
}

}  // namespace

Alignment align_steps(const HeadWeights& weights, const Share& share) {
    std::vector<std::vector<float>> heads(weights.heads.size());
    share(heads.size(), [&](int64_t h) { heads[h] = smoothed(weights.heads[h], weights); });
    std::vector<float>& sum = heads[0];
    for (size_t h = 1; h < heads.size(); ++h) {
        for (size_t i = 0; i < sum.size(); ++i) sum[i] += heads[h][i];
    }
    const std::vector<int64_t> starts = best_path(sum, weights.num_steps, weights.num_positions);
    return {starts, focus_of(weights, starts)};
}

}  // namespace unity
