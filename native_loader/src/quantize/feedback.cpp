#include "quantize/feedback.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/system.h"
#include "file/block_formats.h"

namespace unity {
namespace {

// Both algorithms are sequential along a row, so vector instructions work across rows.
constexpr int64_t panel_rows = 64;
struct alignas(64) Column : std::array<float, panel_rows> {};

UNITY_VECTORIZED Column weighted_sum(const Column* columns, const float* weights, int64_t count) {
    Column sums{};
    for (int64_t k = 0; k < count; ++k) {
        // Unrolled any sooner, this loop would not become vector instructions.
#pragma GCC unroll 16
        for (int64_t r = 0; r < panel_rows; ++r) sums[r] += columns[k][r] * weights[k];
    }
    return sums;
}

// The values that the weights of one group can have.
struct Grid {
    float scale, minimum;
};

float half_at(const uint8_t* bytes) {
    ggml_fp16_t half;
    std::memcpy(&half, bytes, sizeof(half));
    return ggml_fp16_to_fp32(half);
}

Grid read_grid(const BlockFormat& f, const uint8_t* block, int group) {
    const Factors factors = group_factors(f, block, group);
    return {half_at(block + f.scale_offset) * factors.scale,
            f.has_minimum() ? half_at(block + f.minimum_offset) * factors.minimum : 0};
}

int nearest_level(const BlockFormat& f, Grid grid, float value) {
    const float place = grid.scale ? (value - grid.minimum) / grid.scale + f.zero : f.zero;
    // Other runtimes negate q8_0's bytes, so its -128 is not used.
    const float lowest = f.bits() == 8 ? 1 : 0;
    const float highest = (1 << f.bits()) - 1;
    if (!f.has_table()) return static_cast<int>(std::max(lowest, std::min(place, highest)) + 0.5f);
    // The nearest level is the number of midpoints between levels that lie below `place`.
    int level = 0;
    for (int i = 0; i < 15; ++i) level += 2 * place > nonlinear_levels[i] + nonlinear_levels[i + 1];
    return level;
}

float value_of(const BlockFormat& f, Grid grid, int level) {
    return ((f.has_table() ? nonlinear_levels[level] : level) - f.zero) * grid.scale + grid.minimum;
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
    for (int64_t first = 0; first < num_rows; first += panel_rows) {
        round_panel(*find_block_format(type), values + first * row_size,
                    std::min(panel_rows, num_rows - first), row_size, factor, order,
                    static_cast<uint8_t*>(encoded) + first * ggml_row_size(type, row_size));
    }
}

}  // namespace unity
