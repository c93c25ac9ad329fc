// ggml searches for the scale of one group after another, with sums that a compiler may not
// reorder. Here each lane of a `Column` is a group, so vector instructions take the same steps for
// many groups at once. The order of every sum and product is ggml's, as that decides the bytes.
#include "quantize/k_rounding.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "quantize/grid.h"
#include "quantize/panel.h"

namespace unity {
namespace {

constexpr int lanes = panel_rows, max_group = 32, k_block = 256;
constexpr float negligible = 1e-15f;

// Some groups, and what a search finds for them. Column i has the i-th weight of each.
struct Groups {
    Column values[max_group], importance[max_group];
    Column levels[max_group];  // These count from the format's zero.
    Column scales, minimums;
};

// Rounds half to even. NaN gives 0, and a value beyond 2^22 wraps around, as in ggml.
inline int rounded(float value) {
    const float shifted = value + (3 << 22);  // Its last bit is worth 1.
    int32_t bits;
    std::memcpy(&bits, &shifted, sizeof(bits));
    return (bits & ((1 << 23) - 1)) - (1 << 22);
}

struct LevelRange {
    int lowest, highest;

    explicit LevelRange(const BlockFormat& f)
        : lowest(-f.zero), highest((1 << f.bits()) - 1 - f.zero) {}
    float nearest(float place) const { return std::min(std::max(rounded(place), lowest), highest); }
};

// Sets the levels that are nearest to `(value - origin) * inverse`.
UNITY_VECTORIZED void place_levels(const BlockFormat& f, const Column& __restrict origins,
                                   const Column& __restrict inverses, Groups& __restrict g) {
    const LevelRange range(f);
    for (int i = 0; i < f.group; ++i) {
        for (int r = 0; r < lanes; ++r) {
            g.levels[i][r] = range.nearest(inverses[r] * (g.values[i][r] - origins[r]));
        }
    }
}

// A weight matters by its magnitude, to which all but q2_K add its group's root mean square.
UNITY_VECTORIZED void weigh_by_magnitude(const BlockFormat& f, Groups& g) {
    Column squares{};
    for (int i = 0; i < f.group && f.type != GGML_TYPE_Q2_K; ++i) {
        for (int r = 0; r < lanes; ++r) squares[r] += g.values[i][r] * g.values[i][r];
    }
    Column typical;
    for (int r = 0; r < lanes; ++r) typical[r] = std::sqrt(squares[r] / f.group);
    for (int i = 0; i < f.group; ++i) {
        for (int r = 0; r < lanes; ++r) g.importance[i][r] = typical[r] + std::abs(g.values[i][r]);
    }
}

UNITY_VECTORIZED void weigh_by_square(const BlockFormat& f, Groups& g) {
    for (int i = 0; i < f.group; ++i) {
        for (int r = 0; r < lanes; ++r) g.importance[i][r] = g.values[i][r] * g.values[i][r];
    }
}

// Returns the weighted error of the present levels: absolute for q2_K, and otherwise squared.
UNITY_VECTORIZED Column errors_of(const BlockFormat& f, const Groups& g, const Column& scales,
                                  const Column& minimums) {
    const bool is_absolute = f.type == GGML_TYPE_Q2_K;
    Column errors{};
    for (int i = 0; i < f.group; ++i) {
        for (int r = 0; r < lanes; ++r) {
            const float error = scales[r] * g.levels[i][r] + minimums[r] - g.values[i][r];
            errors[r] += g.importance[i][r] * (is_absolute ? std::abs(error) : error * error);
        }
    }
    return errors;
}

// For q2_K, q4_K and q5_K. It spreads each group over a few more or fewer levels than there are,
// fits a line to each such rounding by least squares, and keeps the best.
UNITY_VECTORIZED void search_with_minimum(const BlockFormat& f, Groups& g) {
    weigh_by_magnitude(f, g);
    Column tops = g.values[0], total{}, value_sums{};
    g.minimums.fill(0);
    for (int i = 0; i < f.group; ++i) {
        for (int r = 0; r < lanes; ++r) {
            g.minimums[r] = std::min(g.minimums[r], g.values[i][r]);
            tops[r] = std::max(tops[r], g.values[i][r]);
            total[r] += g.importance[i][r];
            value_sums[r] += g.importance[i][r] * g.values[i][r];
        }
    }
    // A group with no range gets an infinite inverse, and from that a scale and levels of 0.
    const int highest = LevelRange(f).highest;
    Column best_origins = g.minimums, best_inverses;
    for (int r = 0; r < lanes; ++r) {
        best_inverses[r] = highest / (tops[r] - g.minimums[r]);
        g.scales[r] = 1 / best_inverses[r];
    }
    place_levels(f, best_origins, best_inverses, g);
    Column least = errors_of(f, g, g.scales, g.minimums);

    const bool is_wide = f.type == GGML_TYPE_Q4_K;
    for (int trial = 0; trial < (is_wide ? 21 : 16); ++trial) {
        const float steps = (is_wide ? -1.f : -0.5f) + 0.1f * trial + highest;
        const Column origins = g.minimums;
        Column inverses, level_sums{}, squares{}, products{}, determinants, scales, minimums;
        for (int r = 0; r < lanes; ++r) inverses[r] = steps / (tops[r] - origins[r]);
        place_levels(f, origins, inverses, g);
        for (int i = 0; i < f.group; ++i) {
            for (int r = 0; r < lanes; ++r) {
                const float weighted = g.importance[i][r] * g.levels[i][r];
                level_sums[r] += weighted;
                squares[r] += weighted * g.levels[i][r];
                products[r] += weighted * g.values[i][r];
            }
        }
        for (int r = 0; r < lanes; ++r) {
            determinants[r] = total[r] * squares[r] - level_sums[r] * level_sums[r];
            const float slope = total[r] * products[r] - value_sums[r] * level_sums[r];
            const float offset = squares[r] * value_sums[r] - level_sums[r] * products[r];
            const float minimum = offset / determinants[r];
            // No format can store a minimum above 0, so such a line must go through 0.
            scales[r] = minimum > 0 ? products[r] / squares[r] : slope / determinants[r];
            minimums[r] = minimum > 0 ? 0 : minimum;
        }
        const Column errors = errors_of(f, g, scales, minimums);
        for (int r = 0; r < lanes; ++r) {
            const bool is_better = determinants[r] > 0 && errors[r] < least[r];
            least[r] = is_better ? errors[r] : least[r];
            g.scales[r] = is_better ? scales[r] : g.scales[r];
            g.minimums[r] = is_better ? minimums[r] : g.minimums[r];
            best_origins[r] = is_better ? origins[r] : best_origins[r];
            best_inverses[r] = is_better ? inverses[r] : best_inverses[r];
        }
    }
    place_levels(f, best_origins, best_inverses, g);
}

// Returns each group's first value of the largest magnitude.
UNITY_VECTORIZED Column peaks_of(const BlockFormat& f, const Groups& g) {
    Column peaks{};
    for (int i = 0; i < f.group; ++i) {
        for (int r = 0; r < lanes; ++r) {
            peaks[r] = std::abs(g.values[i][r]) > std::abs(peaks[r]) ? g.values[i][r] : peaks[r];
        }
    }
    return peaks;
}

// Levels for a format with no minimum. Their best scale is `products / squares`, which lowers the
// error by `products^2 / squares`.
struct Fit {
    Column inverses, products, squares;
};

// Sets the levels under which each peak is `steps` below zero.
UNITY_VECTORIZED Fit fit_peaks(const BlockFormat& f, const Column& peaks, float steps, Groups& g) {
    Column inverses, products{}, squares{};
    for (int r = 0; r < lanes; ++r) inverses[r] = -steps / peaks[r];
    place_levels(f, Column{}, inverses, g);
    for (int i = 0; i < f.group; ++i) {
        for (int r = 0; r < lanes; ++r) {
            products[r] += g.importance[i][r] * g.values[i][r] * g.levels[i][r];
            squares[r] += g.importance[i][r] * g.levels[i][r] * g.levels[i][r];
        }
    }
    return {inverses, products, squares};
}

// For q6_K. It tries each peak at a few places around the lowest level.
UNITY_VECTORIZED void search_scales(const BlockFormat& f, const Column& peaks, Groups& g) {
    Fit best = fit_peaks(f, peaks, f.zero, g);
    Column gains;
    for (int r = 0; r < lanes; ++r) {
        g.scales[r] = best.squares[r] != 0 ? best.products[r] / best.squares[r] : 0;
        gains[r] = g.scales[r] * best.products[r];
    }
    for (int tenths = -9; tenths <= 9; ++tenths) {
        if (tenths == 0) continue;
        const Fit fit = fit_peaks(f, peaks, f.zero + 0.1f * tenths, g);
        for (int r = 0; r < lanes; ++r) {
            const float product = fit.products[r], square = fit.squares[r];
            const bool is_better = square > 0 && product * product > gains[r] * square;
            g.scales[r] = is_better ? product / square : g.scales[r];
            gains[r] = is_better ? g.scales[r] * product : gains[r];
            best.inverses[r] = is_better ? fit.inverses[r] : best.inverses[r];
        }
    }
    place_levels(f, Column{}, best.inverses, g);
}

// For q3_K. Each weight in turn takes the level that suits the others' scale, if that gains.
UNITY_VECTORIZED void search_levels(const BlockFormat& f, const Column& peaks, Groups& g) {
    const LevelRange range(f);
    Fit fit = fit_peaks(f, peaks, f.zero, g);
    for (int sweep = 0; sweep < 5; ++sweep) {
        int num_changes = 0;
        for (int i = 0; i < f.group; ++i) {
            for (int r = 0; r < lanes; ++r) {
                const float value = g.values[i][r], weight = g.importance[i][r];
                const float old = g.levels[i][r];
                const float old_product = fit.products[r], old_square = fit.squares[r];
                const float other_products = old_product - weight * value * old;
                const float other_squares = old_square - weight * old * old;
                const float level = range.nearest(value * other_squares / other_products);
                const float product = other_products + weight * value * level;
                const float square = other_squares + weight * level * level;
                const bool is_better =
                    other_products > 0 && level != old && square > 0 &&
                    product * product * old_square > old_product * old_product * square;
                g.levels[i][r] = is_better ? level : old;
                fit.products[r] = is_better ? product : old_product;
                fit.squares[r] = is_better ? square : old_square;
                num_changes += is_better;
            }
        }
        if (num_changes == 0) break;
    }
    for (int r = 0; r < lanes; ++r) {
        g.scales[r] = fit.squares[r] > 0 ? fit.products[r] / fit.squares[r] : 0;
    }
}

void search_without_minimum(const BlockFormat& f, Groups& g) {
    weigh_by_square(f, g);
    const Column peaks = peaks_of(f, g);
    (f.type == GGML_TYPE_Q3_K ? search_levels : search_scales)(f, peaks, g);
    for (int r = 0; r < lanes; ++r) {
        if (std::abs(peaks[r]) >= negligible) continue;
        g.scales[r] = 0;
        for (int i = 0; i < f.group; ++i) g.levels[i][r] = -f.zero;
    }
}

void write_half(uint8_t* bytes, float value) {
    const ggml_fp16_t half = ggml_fp32_to_fp16(value);
    std::memcpy(bytes, &half, sizeof(half));
}

// Writes the scales and minimums of a block's groups, as multiples of two f16 numbers.
void write_scales_with_minimums(const BlockFormat& f, const float* scales, const float* minimums,
                                uint8_t* block) {
    const int count = f.size / f.group, most = f.type == GGML_TYPE_Q2_K ? 15 : 63;
    float widest = 0, deepest = 0;
    for (int j = 0; j < count; ++j) {
        widest = std::max(widest, scales[j]);
        deepest = std::max(deepest, -minimums[j]);
    }
    const auto factor = [&](float value, float largest) {
        const uint8_t multiple = largest > 0 ? rounded(most / largest * value) : 0;
        return f.type == GGML_TYPE_Q2_K ? multiple : std::min<int>(multiple, most);
    };
    for (int j = 0; j < count; ++j) {
        write_factors(f, block, j, {factor(scales[j], widest), -factor(-minimums[j], deepest)});
    }
    write_half(block + f.scale_offset, widest / most);
    write_half(block + f.minimum_offset, deepest / most);
}

// Writes signed scales, of which the largest gets the lowest factor. Returns false if the block is
// to stay all zeros.
bool write_signed_scales(const BlockFormat& f, const float* scales, uint8_t* block) {
    const int count = f.size / f.group, reach = f.type == GGML_TYPE_Q3_K ? 32 : 128;
    float peak = 0;
    for (int j = 0; j < count; ++j) peak = std::abs(scales[j]) > std::abs(peak) ? scales[j] : peak;
    if (f.type == GGML_TYPE_Q6_K && std::abs(peak) < negligible) return false;
    if (peak == 0) return true;
    const float inverse = -reach / peak;
    for (int j = 0; j < count; ++j) {
        const int factor = std::clamp(rounded(inverse * scales[j]), -reach, reach - 1);
        write_factors(f, block, j, {factor, 0});
    }
    write_half(block + f.scale_offset, 1 / inverse);
    return true;
}

// Writes a block's levels, for the scales that it stores. A group whose scale became 0 keeps the
// levels of the search, which are in the lanes from `first_lane` on.
UNITY_VECTORIZED void write_levels(const BlockFormat& f, const float* values, const Groups& g,
                                   int first_lane, uint8_t* __restrict block) {
    const LevelRange range(f);
    int levels[k_block];
    for (int j = 0, first = 0; first < k_block; ++j, first += f.group) {
        const Grid grid = read_grid(f, block, j);
        if (grid.scale == 0) {
            for (int i = 0; i < f.group; ++i) levels[first + i] = g.levels[i][first_lane + j];
            continue;
        }
        for (int i = first; i < first + f.group; ++i) {
            levels[i] = range.nearest((values[i] - grid.minimum) / grid.scale);
        }
    }
    const auto write = [&](const Plane plane, int place) UNITY_INLINE_LAMBDA {
        for (int first = 0; first < k_block; first += 32) {
            uint8_t* bytes = block + plane.byte(first);
            const int shift = plane.shift(first);
            for (int i = 0; i < 32; ++i) {
                bytes[i] |= ((levels[first + i] - range.lowest) >> place & plane.mask()) << shift;
            }
        }
    };
    write(f.low, 0);
    if (f.high.bits) write(f.high, f.low.bits);
}

// Encodes as many blocks as have a lane for each group, or fewer.
void round_blocks(const BlockFormat& f, const float* values, int num_blocks, Groups& g,
                  uint8_t* block) {
    const int groups_per_block = k_block / f.group;
    for (int r = 0; r < num_blocks * groups_per_block; ++r) {
        for (int i = 0; i < f.group; ++i) g.values[i][r] = values[r * f.group + i];
    }
    (f.has_minimum() ? search_with_minimum : search_without_minimum)(f, g);
    std::memset(block, 0, num_blocks * f.bytes);
    for (int b = 0; b < num_blocks; ++b, block += f.bytes) {
        const int lane = b * groups_per_block;
        if (f.has_minimum()) {
            write_scales_with_minimums(f, &g.scales[lane], &g.minimums[lane], block);
        } else if (!write_signed_scales(f, &g.scales[lane], block)) {
            continue;
        }
        write_levels(f, values + b * k_block, g, lane, block);
    }
}

}  // namespace

void round_to_k_type(ggml_type type, const float* values, int64_t size, void* encoded) {
    const BlockFormat& f = *find_block_format(type);
    const int64_t num_blocks = size / k_block, step = lanes * f.group / k_block;
    const auto groups = std::make_unique<Groups>();
    for (int64_t b = 0; b < num_blocks; b += step) {
        round_blocks(f, values + b * k_block, std::min(step, num_blocks - b), *groups,
                     static_cast<uint8_t*>(encoded) + b * f.bytes);
    }
}

}  // namespace unity
