// Dense convolutions, by the method of `winograd.h`. Vectors run along the channels.
#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/simd/vector.h"
#include "compute/cpu/winograd.h"

namespace unity {
namespace {

constexpr int vectors_per_panel = panel_channels / lanes;
constexpr int tiles_per_pass = vectors_per_panel == 1 ? 12 : 6;
constexpr int lines_ahead = panel_channels * tiles_per_pass / tiles_per_task;
static_assert(tile_multiple % tiles_per_pass == 0);

struct Coefficients {
    float values[6];
};

// Of the product of (y - a * a) over the magnitudes a, except that of `left_out`. Lowest first.
constexpr Coefficients vanishing_polynomial(Winograd method, int left_out) {
    double product[6] = {1};
    for (int pair = 0; pair < method.num_pairs(); ++pair) {
        if (pair == left_out) continue;
        const double root = method.magnitude(pair) * method.magnitude(pair);
        for (int i = 5; i >= 0; --i) product[i] = (i ? product[i - 1] : 0) - root * product[i];
    }
    Coefficients rounded{};
    for (int i = 0; i < 6; ++i) rounded.values[i] = static_cast<float>(product[i]);
    return rounded;
}

// Input channels go in blocks of `panel_channels` too. A block has those of each tile in turn.
struct Blocks {
    const float* first;
    int64_t count;
    int64_t stride;
    int64_t num_groups;
    int64_t group_stride;
};

// At one point, sums over the input channels for `tiles_per_pass` tiles and one panel. Inlined, it
// would keep its pointers on the stack.
[[gnu::noinline]] void multiply_tiles(const Blocks& inputs, const float* weights,
                                      const float* ahead, float* products) {
    constexpr int num_sums = tiles_per_pass * vectors_per_panel;
    Floats sums[num_sums] = {};
    for (int64_t group = 0; group < inputs.num_groups; ++group) {
        const float* x = inputs.first + group * inputs.group_stride;
        for (int64_t block = 0; block < inputs.count; ++block, x += inputs.stride) {
            for (int i = 0; i < lines_ahead; ++i, ahead += panel_channels) {
                __builtin_prefetch(ahead, 0, 2);
            }
#pragma GCC unroll 4
            for (int channel = 0; channel < panel_channels; ++channel, weights += panel_channels) {
#pragma GCC unroll 24
                for (int i = 0; i < num_sums; ++i) {
                    const Floats input = splat(x[i / vectors_per_panel * panel_channels + channel]);
                    const Floats weight = load<Floats>(weights + i % vectors_per_panel * lanes);
                    sums[i] = multiply_add(input, weight, sums[i]);
                }
            }
        }
    }
#pragma GCC unroll 24
    for (int i = 0; i < num_sums; ++i) store(products + i * lanes, sums[i]);
}

template <int taps>
class TiledConvolution {
  public:
    TiledConvolution(const ConvolutionPart& part, Scratch scratch)
        : part_(part),
          num_groups_(method.num_groups(part.kernel_size)),
          num_input_tiles_(part.num_tiles + (num_groups_ - 1) * part.dilation),
          num_blocks_(round_up(part.in_channels, panel_channels) / panel_channels),
          // An odd number of lines spreads the blocks and the points over the cache's sets.
          block_stride_((num_input_tiles_ | 1) * panel_channels),
          point_stride_((num_blocks_ | 1) * block_stride_),
          inputs_(scratch(num_points * (point_stride_ + part.num_tiles * panel_channels))),
          products_(inputs_ + num_points * point_stride_) {
        for (int64_t tile = 0; tile < part.num_tiles; ++tile)
            first_positions_[tile] = first_position(tile);
    }

    void run() const {
        for (int64_t tile = 0; tile < num_input_tiles_; ++tile) evaluate(tile);
        for (int64_t index = part_.first_panel; index < part_.end_panel; ++index) {
            for (int point = 0; point < num_points; ++point) {
                multiply(index, point);
                for (int64_t tile = point; tile < part_.num_tiles; tile += num_points) {
                    prefetch_outputs(index, tile);
                }
            }
            interpolate(index);
        }
    }

  private:
    static constexpr Winograd method = winograd_for(taps);
    static constexpr int num_points = method.num_points();
    static constexpr int num_pairs = method.num_pairs();

    // A tile's positions are `dilation` apart, and that many tiles interleave.
    int64_t first_position(int64_t tile) const {
        const uint32_t index = part_.first_tile + tile, dilation = part_.dilation;
        return int64_t{index / dilation} * dilation * method.outputs + index % dilation;
    }

    // The sum of every second value of `x`, weighted by the polynomial's coefficients.
    template <int left_out>
    [[gnu::always_inline]] static Floats weighted_sum(const Floats* x) {
        constexpr Coefficients polynomial = vanishing_polynomial(method, left_out);
        constexpr int degree = left_out < 0 ? num_pairs : num_pairs - 1;
        Floats sum = x[2 * degree];
#pragma GCC unroll 6
        for (int i = 0; i < degree; ++i) {
            sum = multiply_add(splat(polynomial.values[i]), x[2 * i], sum);
        }
        return sum;
    }

    // The points a and -a need the same two sums.
    template <int pair = 0>
    [[gnu::always_inline]] void evaluate_pairs(const Floats* x, float* values) const {
        if constexpr (pair < num_pairs) {
            constexpr float a = method.magnitude(pair);
            const Floats even = weighted_sum<pair>(x), odd = weighted_sum<pair>(x + 1);
            store(values + 2 * pair * point_stride_, multiply_add(splat(a), even, odd));
            store(values + (2 * pair + 1) * point_stride_, multiply_add(splat(-a), even, odd));
            evaluate_pairs<pair + 1>(x, values);
        }
    }

    template <class Input>
    [[gnu::always_inline]] void evaluate_channels(float* values, Input input) const {
        Floats x[num_points];
        const Floats slope = splat(part_.input_slope);
#pragma GCC unroll 12
        for (int i = 0; i < num_points; ++i) x[i] = larger(input(i), input(i) * slope);
        const Floats* shifted = x + method.has_zero();
        evaluate_pairs(shifted, values);
        store(values + method.infinity_index() * point_stride_, weighted_sum<-1>(shifted));
        if (method.has_zero())
            store(values + (num_points - 1) * point_stride_, weighted_sum<-1>(x));
    }

    // Those that the tile after the next is the first to read.
    [[gnu::always_inline]] void prefetch_inputs(const float* column) const {
        const int64_t step = part_.dilation * part_.in_channels;
        for (int i = 0; i < method.outputs; ++i) {
            __builtin_prefetch(column + (num_points + method.outputs + i) * step);
        }
    }

    [[gnu::noinline]] void evaluate(int64_t tile) const {
        const int64_t channels = part_.in_channels, dilation = part_.dilation;
        const int64_t first = first_position(tile) - part_.kernel_size / 2 * dilation;
        const bool is_inside = first >= 0 && first + (num_points - 1) * dilation < part_.length;
        for (int64_t channel = 0; channel < num_blocks_ * panel_channels; channel += lanes) {
            float* values = inputs_ + channel / panel_channels * block_stride_ +
                            tile * panel_channels + channel % panel_channels;
            if (is_inside && channel + lanes <= channels) {
                const float* column = part_.x + first * channels + channel;
                prefetch_inputs(column);
                evaluate_channels(
                    values, [&](int i) { return load<Floats>(column + i * dilation * channels); });
            } else {
                evaluate_channels(values, [&](int i) {
                    const int64_t position = first + i * dilation;
                    if (position < 0 || position >= part_.length) return Floats{};
                    return load_up_to(part_.x + position * channels + channel, channels - channel);
                });
            }
        }
    }

    void multiply(int64_t panel_index, int point) const {
        const int64_t size = num_groups_ * num_blocks_ * panel_channels * panel_channels;
        const float* weights = part_.weights + (panel_index * num_points + point) * size;
        Blocks inputs{inputs_ + point * point_stride_, num_blocks_, block_stride_, num_groups_,
                      part_.dilation * panel_channels};
        // The value at infinity is a group's last tap, which the last group may not have.
        if (point == method.infinity_index()) inputs.num_groups = part_.kernel_size / method.taps;
        for (int64_t tile = 0; tile < part_.num_tiles; tile += tiles_per_pass) {
            // Each pass fetches its share of the next point's weights from memory.
            multiply_tiles(inputs, weights, weights + size + size * tile / tiles_per_task,
                           products_ + (point * part_.num_tiles + tile) * panel_channels);
            inputs.first += tiles_per_pass * panel_channels;
        }
    }

    // One panel's outputs are too far apart for the CPU to fetch them ahead by itself.
    [[gnu::always_inline]] void prefetch_outputs(int64_t panel_index, int64_t tile) const {
        for (int i = 0; i < method.outputs; ++i) {
            const int64_t position =
                smaller(first_positions_[tile] + i * part_.dilation, part_.length - 1);
            const int64_t place = position * part_.out_channels + panel_index * panel_channels;
            __builtin_prefetch(part_.output + place, 1, 2);
            if (part_.residual) __builtin_prefetch(part_.residual + place, 0, 2);
        }
    }

    // Output i is the sum of each product times its point to the power of i.
    [[gnu::always_inline]] static void sum_products(const float* products, int64_t stride,
                                                    Floats bias, Floats* y) {
        for (int i = 0; i < method.outputs; ++i) y[i] = bias;
        const auto at = [&](int point) { return load<Floats>(products + point * stride); };
#pragma GCC unroll 5
        for (int pair = 0; pair < num_pairs; ++pair) {
            const Floats even = at(2 * pair) + at(2 * pair + 1);
            const Floats odd = at(2 * pair) - at(2 * pair + 1);
            float power = 1;
#pragma GCC unroll 6
            for (int i = 0; i < method.outputs; ++i) {
                y[i] = multiply_add(splat(power), i % 2 == 0 ? even : odd, y[i]);
                power *= static_cast<float>(method.magnitude(pair));
            }
        }
        y[method.outputs - 1] += at(method.infinity_index());
        if (method.has_zero()) y[0] += at(num_points - 1);
    }

    [[gnu::noinline]] void interpolate(int64_t panel_index) const {
        const ConvolutionPart p = part_;  // A copy, which the stores cannot change.
        const int64_t first_channel = panel_index * panel_channels;
        const int64_t width = smaller(panel_channels, p.out_channels - first_channel);
        const int64_t step = p.dilation * p.out_channels, end = p.length * p.out_channels;
        float bias[panel_channels] = {};
        if (p.bias) std::memcpy(bias, p.bias + first_channel, width * sizeof(float));

        for (int64_t tile = 0; tile < p.num_tiles; ++tile) {
            const int64_t first = first_positions_[tile] * p.out_channels + first_channel;
            const bool is_whole =
                width == panel_channels && first + (method.outputs - 1) * step < end;
            for (int64_t offset = 0; offset < width; offset += lanes) {
                Floats y[method.outputs];
                sum_products(products_ + tile * panel_channels + offset,
                             p.num_tiles * panel_channels, load<Floats>(bias + offset), y);
                const auto write = [&](int i, int64_t count) {
                    const int64_t place = first + i * step + offset;
                    if (p.residual) y[i] += load_up_to(p.residual + place, count);
                    store_up_to(p.output + place, count, y[i]);
                };
                if (is_whole) {
#pragma GCC unroll 6
                    for (int i = 0; i < method.outputs; ++i) write(i, lanes);
                } else {
#pragma GCC unroll 6
                    for (int i = 0; i < method.outputs; ++i) {
                        if (first + i * step < end) write(i, width - offset);
                    }
                }
            }
        }
    }

    const ConvolutionPart part_;
    const int64_t num_groups_;
    const int64_t num_input_tiles_;
    const int64_t num_blocks_;
    const int64_t block_stride_;
    const int64_t point_stride_;
    float* const inputs_;    // [channel of the block, tile, block, point]
    float* const products_;  // [channel of the panel, tile, point]
    int64_t first_positions_[tiles_per_task];
};

void convolve_dense(const ConvolutionPart& part, Scratch scratch) {
    switch (winograd_for(part.kernel_size).taps) {
        case 1:
            return TiledConvolution<1>(part, scratch).run();
        case 3:
            return TiledConvolution<3>(part, scratch).run();
        case 6:
            return TiledConvolution<6>(part, scratch).run();
        default:
            return TiledConvolution<7>(part, scratch).run();
    }
}

}  // namespace
}  // namespace unity
