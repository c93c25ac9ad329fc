#include "quantize/feedback.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/system.h"
#include "file/block_formats.h"
#include "quantize/grid.h"
#include "quantize/panel.h"

namespace unity {
namespace {

int nearest_level(const BlockFormat& f, Grid grid, float value) {
    const float place = grid.scale ? (value - grid.minimum) / grid.scale + f.zero : f.zero;
    // Other runtimes negate q8_0's bytes, so its -128 is not used.
    const float lowest = f.bits() == 8 ? 1 : 0;
    const float highest = (1 << f.bits()) - 1;
    if (!f.has_table()) return static_cast<int>(std::max(lowest, std::min(place, highest)) + 0.5f);
    // The nearest level is the number of midpoints between levels that lie below `place`.
    int level = 0;
    for (int i = 0; i < 15; ++i) level += 2 * place > f.table.entries[i] + f.table.entries[i + 1];
    return level;
}

float value_of(const BlockFormat& f, Grid grid, int level) {
    return ((f.has_table() ? f.table.entries[level] : level) - f.zero) * grid.scale + grid.minimum;
}

// q2_K tries seven scales with seven minimums, and q3_K as many scales.
constexpr int searched_group = 16, num_trials = 49;

// A scale and a minimum for one group, in each row of a panel.
struct Grids {
    Column scales, minimums;
};

// Returns for each row how much rounding a group on its grid would add to the output's error.
// `targets` are the group's values with the feedback of the columns that are already rounded, and
// `factor` points to the group's own corner.
UNITY_VECTORIZED Column cost_of(const BlockFormat& f, const Grids& grids, const Column* values,
                                const Column* targets, const float* factor, int64_t row_size) {
    constexpr float rounder = 3 << 22;  // A sum with this has no fraction.
    const float lowest = -f.zero, highest = (1 << f.bits()) - 1 - f.zero;
    Column costs{}, inverses, errors[searched_group];
    for (int64_t r = 0; r < panel_rows; ++r) inverses[r] = 1 / (grids.scales[r] + 1e-30f);
    for (int j = searched_group - 1; j >= 0; --j) {
        const float* weights = factor + j * row_size;
        const float weight = weights[j];
        const Column feedback =
            weighted_sum(errors + j + 1, weights + j + 1, searched_group - j - 1);
        for (int64_t r = 0; r < panel_rows; ++r) {
            const float target = targets[j][r] + feedback[r];
            const float place = (target - grids.minimums[r]) * inverses[r];
            const float level = std::max(lowest, std::min(place, highest)) + rounder - rounder;
            const float rounded = level * grids.scales[r] + grids.minimums[r];
            costs[r] += weight * (target - rounded) * (target - rounded);
            errors[j][r] = values[j][r] - rounded;
        }
    }
    return costs;
}

// Returns factors that a group may have in place of `present`. Trial 0 gives those themselves.
Factors nearby_factors(const BlockFormat& f, Factors present, int trial) {
    const auto step = [](int index) { return index % 2 ? -(index + 1) / 2 : index / 2; };
    if (f.has_minimum()) {
        return {std::clamp(present.scale + step(trial / 7), 0, 15),
                std::clamp(present.minimum + step(trial % 7), -15, 0)};
    }
    // The levels reach further on one side, so the opposite sign is another grid.
    return {std::clamp((trial % 2 ? -1 : 1) * present.scale + step(trial / 2), -32, 31), 0};
}

// Gives a group the factors under which it rounds best. `blocks` has each row's block.
void choose_factors(const BlockFormat& f, const std::vector<uint8_t*>& blocks, int group,
                    const Column* values, const Column* targets, const float* factor,
                    int64_t row_size) {
    std::array<Factors, panel_rows> present, best;
    Grids units{}, grids{};
    for (size_t r = 0; r < blocks.size(); ++r) {
        best[r] = present[r] = group_factors(f, blocks[r], group);
        units.scales[r] = half_at(blocks[r] + f.scale_offset);
        if (f.has_minimum()) units.minimums[r] = half_at(blocks[r] + f.minimum_offset);
    }
    Column least{};
    for (int trial = 0; trial < num_trials; ++trial) {
        std::array<Factors, panel_rows> tried;
        for (size_t r = 0; r < blocks.size(); ++r) {
            tried[r] = nearby_factors(f, present[r], trial);
            grids.scales[r] = units.scales[r] * tried[r].scale;
            grids.minimums[r] = units.minimums[r] * tried[r].minimum;
        }
        const Column costs = cost_of(f, grids, values, targets, factor, row_size);
        for (size_t r = 0; r < blocks.size(); ++r) {
            if (trial > 0 && !(costs[r] < least[r])) continue;
            least[r] = costs[r];
            best[r] = tried[r];
        }
    }
    for (size_t r = 0; r < blocks.size(); ++r) write_factors(f, blocks[r], group, best[r]);
}

// Does what `round_panel` does, and first chooses each group's factors when its turn comes.
void search_panel(const BlockFormat& f, const float* values, int64_t num_rows, int64_t row_size,
                  const float* factor, const int32_t* order, uint8_t* encoded) {
    std::vector<Column> errors(row_size);
    std::vector<uint8_t*> blocks(num_rows);
    for (int64_t end = row_size; end > 0; end -= searched_group) {
        const int64_t start = end - searched_group;
        Column own[searched_group] = {}, targets[searched_group] = {};
        for (int64_t j = start; j < end; ++j) {
            const Column feedback =
                weighted_sum(errors.data() + end, factor + j * row_size + end, row_size - end);
            for (int64_t r = 0; r < num_rows; ++r) {
                own[j - start][r] = values[r * row_size + order[j]];
                targets[j - start][r] = feedback[r] + own[j - start][r];
            }
        }
        for (int64_t r = 0; r < num_rows; ++r) {
            blocks[r] = encoded + (r * row_size + order[start]) / f.size * f.bytes;
        }
        const int group = order[start] % f.size / searched_group;
        choose_factors(f, blocks, group, own, targets, factor + start * row_size + start, row_size);
        for (int64_t j = end - 1; j >= start; --j) {
            const Column feedback =
                weighted_sum(errors.data() + j + 1, factor + j * row_size + j + 1, end - j - 1);
            for (int64_t r = 0; r < num_rows; ++r) {
                const Grid grid = read_grid(f, blocks[r], group);
                const int level = nearest_level(f, grid, targets[j - start][r] + feedback[r]);
                write_level(f, blocks[r], order[j] % f.size, level);
                errors[j][r] = own[j - start][r] - value_of(f, grid, level);
            }
        }
    }
}

void round_panel(const BlockFormat& f, const float* values, int64_t num_rows, int64_t row_size,
                 const float* factor, const int32_t* order, uint8_t* encoded) {
    const auto block_at = [&](int64_t row, int64_t column) {
        return encoded + (row * row_size + column) / f.size * f.bytes;
    };
    std::vector<Column> errors(row_size);
    for (int64_t j = row_size - 1; j >= 0; --j) {
        const int64_t column = order[j];
        const int index = column % f.size;
        const Column feedback =
            weighted_sum(errors.data() + j + 1, factor + j * row_size + j + 1, row_size - j - 1);
        uint8_t* block = block_at(0, column);
        const int64_t row_bytes = block_at(1, column) - block;
        for (int64_t r = 0; r < num_rows; ++r, block += row_bytes) {
            const Grid grid = read_grid(f, block, index / f.group);
            const float value = values[r * row_size + column];
            const int level = nearest_level(f, grid, value + feedback[r]);
            write_level(f, block, index, level);
            errors[j][r] = value - value_of(f, grid, level);
        }
    }
}

}  // namespace

void factor_moments(float* moments, int64_t size) {
    const auto row = [&](int64_t i) { return moments + i * size; };
    std::vector<Column> scaled(size);  // This holds L times D, for the rows of one panel.
    for (int64_t first = 0; first < size; first += panel_rows) {
        const int64_t count = std::min(panel_rows, size - first);
        for (int64_t j = 0; j < first + count; ++j) {
            const Column known = weighted_sum(scaled.data(), row(j), j);
            for (int64_t r = std::max<int64_t>(0, j - first); r < count; ++r) {
                const int64_t i = first + r;
                scaled[j][r] = row(j)[i] - known[r];
                if (i == j && !(scaled[j][r] > 0))
                    bad_input("the moments are not positive definite");
                row(i)[j] = i == j ? scaled[j][r] : scaled[j][r] / row(j)[j];
                row(j)[i] = row(i)[j];
            }
        }
    }
}

void round_with_feedback(ggml_type type, const float* values, int64_t num_rows, int64_t row_size,
                         const float* factor, const int32_t* order, void* encoded) {
    const bool is_coarse = type == GGML_TYPE_Q2_K || type == GGML_TYPE_Q3_K;
    const auto round =
        is_coarse && keeps_together(order, row_size, searched_group) ? search_panel : round_panel;
    for (int64_t first = 0; first < num_rows; first += panel_rows) {
        round(*find_block_format(type), values + first * row_size,
              std::min(panel_rows, num_rows - first), row_size, factor, order,
              static_cast<uint8_t*>(encoded) + first * ggml_row_size(type, row_size));
    }
}

}  // namespace unity
