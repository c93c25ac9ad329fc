// Dense convolutions on our kernels. They run in f32, whatever the type of the weights.
#include <algorithm>
#include <cmath>

#include "compute/cpu/kernel_ops.h"
#include "compute/cpu/winograd.h"

namespace unity {
namespace {

// Returns the factor by which a tap counts in the kernel's value at a point. The interpolation's
// divisor is folded in.
float tap_factor(Winograd method, int point, int tap) {
    if (point == method.infinity_index()) return tap == method.taps - 1 ? 1.0f : 0.0f;
    double factor = std::pow(method.point(point), tap);
    for (int other = 0; other < method.num_points(); ++other) {
        if (other == point || other == method.infinity_index()) continue;
        factor /= method.point(point) - method.point(other);
    }
    return factor;
}

// Returns one panel's weights as `[output channel, tap, input channel]`, with zeros past the last
// row.
std::vector<float> read_panel(const Matrix& matrix, int64_t panel) {
    std::vector<float> row(matrix.row_size), transposed(matrix.row_size * panel_channels);
    const int64_t first = panel * panel_channels;
    std::vector<char> scratch;
    const std::string_view rows = matrix.read_rows(first, panel_channels, scratch);
    for (int64_t r = 0; r < std::min(panel_channels, matrix.num_rows - first); ++r) {
        decode_row(matrix.type, rows.substr(r * matrix.row_bytes, matrix.row_bytes), row.size(),
                   row.data());
        for (size_t i = 0; i < row.size(); ++i) transposed[i * panel_channels + r] = row[i];
    }
    return transposed;
}

// A kernel's values at the points: `[output channel, input channel, group, point, panel]`.
struct EvaluatedKernel {
    EvaluatedKernel(const Matrix& matrix, int64_t size)
        : kernel_size(size),
          method(winograd_for(size)),
          in_channels(matrix.row_size / size),
          num_panels(divide_up(matrix.num_rows, panel_channels)),
          group_size(divide_up(in_channels, panel_channels) * panel_channels * panel_channels),
          buffer(num_panels * method.num_points() * method.num_groups(size) * group_size *
                 sizeof(float)) {
        float* values = static_cast<float*>(buffer.data());
        for (int64_t panel = 0; panel < num_panels; ++panel) {
            const std::vector<float> weights = read_panel(matrix, panel);
            for (int point = 0; point < method.num_points(); ++point) {
                for (int64_t first_tap = 0; first_tap < size; first_tap += method.taps) {
                    evaluate_group(weights, point, first_tap, values);
                    values += group_size;
                }
            }
        }
        matrix.release();
    }

    void evaluate_group(const std::vector<float>& weights, int point, int64_t first_tap,
                        float* values) const {
        std::vector<float> factors;
        for (int tap = 0; tap < method.taps && first_tap + tap < kernel_size; ++tap) {
            factors.push_back(tap_factor(method, point, tap));
        }
        for (int64_t channel = 0; channel < in_channels; ++channel) {
            const float* tap = &weights[(channel * kernel_size + first_tap) * panel_channels];
            float sums[panel_channels] = {};
            for (const float factor : factors) {
                for (int64_t i = 0; i < panel_channels; ++i) sums[i] += factor * tap[i];
                tap += panel_channels;
            }
            std::copy_n(sums, panel_channels, values + channel * panel_channels);
        }
        std::fill(values + in_channels * panel_channels, values + group_size, 0);
    }

    int64_t kernel_size;
    Winograd method;
    int64_t in_channels;
    int64_t num_panels;
    int64_t group_size;
    PageBuffer buffer;
};

}  // namespace

Tensor* KernelOps::convolve(const Matrix& weight, Tensor* x, const Convolution& convolution) {
    const auto& kernel = weight.as<EvaluatedKernel>(convolution.kernel_size);
    if (kernel.kernel_size != convolution.kernel_size) {
        bad_file(weight.name, " is tied to a convolution of another size");
    }
    const int64_t length = x->ne[1], batch = x->ne[2], dilation = convolution.dilation;
    const int64_t num_tiles = divide_up(length, kernel.method.outputs * dilation) * dilation;
    const int64_t num_runs = divide_up(num_tiles, tiles_per_task);
    // A short sequence is shared out by its output channels too.
    const int64_t wanted_parts = divide_up(2 * num_threads_, num_runs * batch);
    const int64_t part_panels = divide_up(kernel.num_panels, wanted_parts);
    const int64_t num_parts = divide_up(kernel.num_panels, part_panels);

    const auto run = [=, &kernel](Tensor* y, int64_t task) {
        const int64_t sequence = task / num_parts / num_runs;
        const int64_t output_offset = sequence * length * y->ne[0];
        ConvolutionPart part{};
        part.x = values_of(x) + sequence * length * x->ne[0];
        part.length = length;
        part.in_channels = x->ne[0];
        part.input_slope = convolution.input_slope;
        part.weights = static_cast<const float*>(kernel.buffer.data());
        part.kernel_size = convolution.kernel_size;
        part.dilation = dilation;
        if (convolution.bias) part.bias = values_of(convolution.bias);
        if (convolution.residual) part.residual = values_of(convolution.residual) + output_offset;
        part.output = values_of(y) + output_offset;
        part.out_channels = y->ne[0];
        part.first_tile = task / num_parts % num_runs * tiles_per_task;
        const int64_t tiles_left = divide_up(num_tiles - part.first_tile, tile_multiple);
        part.num_tiles = std::min(tiles_per_task, tiles_left * tile_multiple);
        part.first_panel = task % num_parts * part_panels;
        part.end_panel = std::min(part.first_panel + part_panels, kernel.num_panels);
        kernels_.convolve_dense(part, scratch);
    };
    std::vector<Tensor*> sources = {x};
    if (convolution.residual) sources.push_back(convolution.residual);
    const int64_t work = weight.num_rows * weight.row_size * length * batch;
    return for_each({batch * num_runs * num_parts, work, run}, {weight.num_rows, length, batch},
                    sources);
}

}  // namespace unity
