// Products with weights on our kernels.
#include <algorithm>

#include "compute/cpu/kernel_ops.h"
#include "file/codebooks.h"

namespace unity {
namespace {

// The inputs that each tile of weights meets in turn should stay in the level 2 cache.
constexpr int64_t input_chunk_bytes = 400 << 10;
// A task has enough weights for a thread to stream, and few enough that the threads finish
// together.
constexpr int64_t task_bytes = 128 << 10;

// A quantized matrix, repacked into strips of tiles. All of a CPU's variants pack them alike.
struct TiledMatrix {
    TiledMatrix(const Matrix& matrix, const TileKernel& kernel, Executor& executor)
        : strip_bytes(kernel.strip_bytes(matrix.row_size)),
          num_strips(divide_up(matrix.num_rows, tile_rows)),
          data(matrix.arena.allocate(num_strips * strip_bytes)) {
        const int64_t task_strips = divide_up(task_bytes, strip_bytes);
        const Codebook* codebook = find_codebook(matrix.type);
        executor.share(divide_up(num_strips, task_strips), [&](int64_t task) {
            thread_local std::vector<char> scratch, expanded;
            const int64_t first = task * task_strips;
            const std::string_view rows =
                matrix.read_rows(first * tile_rows, task_strips * tile_rows, scratch);
            for (int64_t strip = first; strip < std::min(first + task_strips, num_strips);
                 ++strip) {
                const size_t stored_bytes = tile_rows * matrix.row_bytes;
                const std::string_view own =
                    rows.substr((strip - first) * stored_bytes, stored_bytes);
                if (codebook) codebook->expand(own, expanded);
                kernel.pack(codebook ? expanded.data() : own.data(),
                            matrix.num_rows - strip * tile_rows, matrix.row_size,
                            data + strip * strip_bytes);
            }
        });
        matrix.release();
    }

    int64_t strip_bytes;
    int64_t num_strips;
    char* data;
};

// A tiled matrix that keeps only the high bits of each weight.
struct RoughMatrix : TiledMatrix {
    using TiledMatrix::TiledMatrix;
};

}  // namespace

// Returns `x` rounded into `InputBlock`s. Several projections of one input share the result.
Tensor* KernelOps::rounded_inputs(Tensor* x, InputForm form) {
    const auto zero_in_32nds = static_cast<int64_t>(32 * form.zero);
    const Graph::Key key{
        "rounded",
        {reinterpret_cast<intptr_t>(x), form.num_groups, zero_in_32nds, form.opposes_pairs},
        {}};
    return graph.shared(key, [&] {
        const int64_t num_blocks = x->ne[0] / block_size;
        const auto round = [=](const float* position, float* blocks) {
            kernels_.round_inputs(position, num_blocks, form,
                                  reinterpret_cast<InputBlock*>(blocks));
        };
        return map_positions(x, num_blocks * sizeof(InputBlock) / sizeof(float), round);
    });
}

KernelOps::Strips KernelOps::strips_of(const Matrix& weight, Tensor* x, bool is_rough) {
    if (const TileKernel* kernel = kernels_.tiles(weight.type, is_rough)) {
        const TiledMatrix& tiled = is_rough ? weight.as<RoughMatrix>(*kernel, executor_)
                                            : weight.as<TiledMatrix>(*kernel, executor_);
        if (kernel->for_many && ggml_nrows(x) >= many_columns) kernel = kernel->for_many;
        return {tiled.data, tiled.strip_bytes, kernel->multiply, rounded_inputs(x, kernel->inputs)};
    }
    const auto kernel = weight.type == GGML_TYPE_F32   ? kernels_.multiply_f32
                        : weight.type == GGML_TYPE_F16 ? kernels_.multiply_f16
                                                       : kernels_.multiply_bf16;
    const int64_t strip_bytes = tile_rows * weight.row_bytes;
    return {weight.keep_whole(executor_.sharing()).data(), strip_bytes, kernel, x};
}

// Shares out runs of strips, and chunks of the inputs' positions, among the threads.
Tensor* KernelOps::multiply_strips(const Matrix& weight, Strips strips, Tensor* bias, Runs runs) {
    Tensor* inputs = strips.inputs;
    const int64_t num_rows = weight.num_rows, num_columns = ggml_nrows(inputs);
    const int64_t chunk = divide_up(num_columns, divide_up(ggml_nbytes(inputs), input_chunk_bytes));
    const int64_t num_runs = divide_up(num_rows, runs.num_rows);
    const auto multiply_run = [=, row_size = weight.row_size](Tensor* result, int64_t task) {
        const int64_t column = task / num_runs * chunk, run = task % num_runs;
        const int64_t end = std::min((run + 1) * runs.num_rows, num_rows);
        float* output = values_of(result) + column * runs.output_width;
        Product part{};
        part.inputs = values_of(inputs) + column * inputs->ne[0];
        part.row_size = row_size;
        part.num_columns = std::min(chunk, num_columns - column);
        part.output_stride = runs.output_width;
        for (int64_t row = run * runs.num_rows; row < end; row += tile_rows) {
            part.weights = strips.data + row / tile_rows * strips.strip_bytes;
            part.bias = bias ? values_of(bias) + row : nullptr;
            part.output = output + row;
            part.num_rows = std::min(tile_rows, num_rows - row);
            strips.multiply(part);
        }
        for (int64_t i = 0; runs.finish && i < part.num_columns; ++i) {
            runs.finish(output + i * runs.output_width, run);
        }
    };
    const int64_t num_tasks = num_runs * divide_up(num_columns, chunk);
    const int64_t work = num_rows * weight.row_size * num_columns;
    return for_each({num_tasks, work, multiply_run},
                    {runs.output_width, inputs->ne[1], inputs->ne[2]}, {inputs});
}

Tensor* KernelOps::product(const Matrix& weight, Tensor* x, Tensor* bias) {
    if (ggml_is_quantized(weight.type) && !kernels_.tiles(weight.type, false)) {
        return Ops::product(weight, x, bias);
    }
    const Strips strips = strips_of(weight, x, false);
    const int64_t task_rows = tile_rows * divide_up(task_bytes, strips.strip_bytes);
    return multiply_strips(weight, strips, bias, {task_rows, weight.num_rows, {}});
}

// Only the plain case is worth a kernel: one head's scores, by which words get their times.
Tensor* KernelOps::dot_products(Tensor* a, Tensor* b) {
    const auto is_plain = [](const Tensor* x) {
        return x->type == GGML_TYPE_F32 && ggml_is_matrix(x) && ggml_is_contiguous(x);
    };
    if (!is_plain(a) || !is_plain(b)) return Ops::dot_products(a, b);
    const int64_t size = a->ne[0], num_rows = a->ne[1], num_columns = b->ne[1];
    const auto run = [=](Tensor* result, int64_t task) {
        const int64_t row = task * tile_rows;
        kernels_.multiply_f32({values_of(a) + row * size, values_of(b), size, num_columns, nullptr,
                               values_of(result) + row, num_rows,
                               std::min(tile_rows, num_rows - row)});
    };
    return for_each({divide_up(num_rows, tile_rows), size * num_rows * num_columns, run},
                    {num_rows, num_columns}, {a, b});
}

// Our kernels round only a block's scale to f16, and that is 127 times smaller than its inputs.
// So does ggml, for the types that we leave to it.
Tensor* KernelOps::project_large(const Matrix& weight, Tensor* x, Tensor* bias) {
    return project(weight, x, bias);
}

}  // namespace unity
