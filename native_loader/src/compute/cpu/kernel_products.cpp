// Products with weights on our kernels, and scoring a vocabulary from a few bits of each weight.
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
// Below this, the output projection is too small a part of a step to be worth approximating.
constexpr int64_t min_rough_vocabulary = 8192;
// With four bits, the true best 10 tokens are within the approximate best 32. Three bits need more
// candidates, and in a small vocabulary, scoring those again costs all that was saved.
constexpr int64_t four_bit_candidates = 32, three_bit_candidates = 128;
constexpr int64_t min_three_bit_vocabulary = 40000;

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

// Returns the products of some rows of `matrix` with one input, which is not rounded.
std::vector<float> multiply_rows(const Kernels& kernels, const Matrix& matrix,
                                 const TensorCopy& stored, const float* x,
                                 const std::vector<int32_t>& rows) {
    constexpr int64_t rows_at_once = 4;
    const int64_t count = rows.size(), row_size = matrix.row_size;
    std::vector<float> decoded(rows_at_once * row_size), products(count);
    for (int64_t first = 0; first < count; first += rows_at_once) {
        const int64_t size = std::min(rows_at_once, count - first);
        for (int64_t i = 0; i < size; ++i) {
            decode_row(matrix.type,
                       stored.bytes(rows[first + i] * matrix.row_bytes, matrix.row_bytes), row_size,
                       &decoded[i * row_size]);
        }
        kernels.multiply_f32({decoded.data(), x, row_size, 1, nullptr, &products[first], 0, size});
    }
    return products;
}

}  // namespace

// Returns `x` rounded into `InputBlock`s. Several projections of one input share the result.
Tensor* KernelOps::rounded_inputs(Tensor* x, InputForm form) {
    const auto zero_in_32nds = static_cast<int64_t>(32 * form.zero);
    const Graph::Key key{
        "rounded", {reinterpret_cast<intptr_t>(x), form.num_groups, zero_in_32nds}, {}};
    return graph.shared(key, [&] {
        const int64_t num_blocks = x->ne[0] / block_size;
        const auto round = [=](const float* position, float* blocks) {
            kernels_.round_inputs(position, num_blocks, form,
                                  reinterpret_cast<InputBlock*>(blocks));
        };
        return map_positions(x, num_blocks * sizeof(InputBlock) / sizeof(float), round);
    });
}

// Shares out strips, and chunks of the inputs' positions, among the threads.
Tensor* KernelOps::multiply_strips(const Matrix& weight, Strips strips, Tensor* inputs,
                                   Tensor* bias) {
    const int64_t num_rows = weight.num_rows, num_columns = ggml_nrows(inputs);
    const int64_t num_strips = divide_up(num_rows, tile_rows);
    const int64_t chunk = divide_up(num_columns, divide_up(ggml_nbytes(inputs), input_chunk_bytes));
    const int64_t task_strips = divide_up(task_bytes, strips.strip_bytes);
    const int64_t tasks_per_chunk = divide_up(num_strips, task_strips);
    const auto run = [=, row_size = weight.row_size](Tensor* result, int64_t task) {
        const int64_t column = task / tasks_per_chunk * chunk;
        const int64_t first = task % tasks_per_chunk * task_strips;
        Product part{};
        part.inputs = values_of(inputs) + column * inputs->ne[0];
        part.row_size = row_size;
        part.num_columns = std::min(chunk, num_columns - column);
        part.output_stride = num_rows;
        for (int64_t strip = first; strip < std::min(first + task_strips, num_strips); ++strip) {
            const int64_t row = strip * tile_rows;
            part.weights = static_cast<const char*>(strips.data) + strip * strips.strip_bytes;
            part.bias = bias ? values_of(bias) + row : nullptr;
            part.output = values_of(result) + column * num_rows + row;
            part.num_rows = std::min(tile_rows, num_rows - row);
            strips.multiply(part);
        }
    };
    const int64_t num_tasks = tasks_per_chunk * divide_up(num_columns, chunk);
    const int64_t work = num_rows * weight.row_size * num_columns;
    return for_each({num_tasks, work, run}, {num_rows, inputs->ne[1], inputs->ne[2]}, {inputs});
}

Tensor* KernelOps::tiled_product(const Matrix& weight, Tensor* x, Tensor* bias, bool is_rough) {
    const TileKernel& kernel = *kernels_.tiles(weight.type, is_rough);
    const TiledMatrix& tiled = is_rough ? weight.as<RoughMatrix>(kernel, executor_)
                                        : weight.as<TiledMatrix>(kernel, executor_);
    return multiply_strips(weight, {tiled.data, tiled.strip_bytes, kernel.multiply},
                           rounded_inputs(x, kernel.inputs), bias);
}

Tensor* KernelOps::product(const Matrix& weight, Tensor* x, Tensor* bias) {
    if (kernels_.tiles(weight.type, false)) return tiled_product(weight, x, bias, false);
    if (ggml_is_quantized(weight.type)) return Ops::product(weight, x, bias);
    const int64_t strip_bytes = tile_rows * weight.row_bytes;
    const auto kernel = weight.type == GGML_TYPE_F32   ? kernels_.multiply_f32
                        : weight.type == GGML_TYPE_F16 ? kernels_.multiply_f16
                                                       : kernels_.multiply_bf16;
    const char* rows = weight.keep_whole(executor_.sharing()).data();
    return multiply_strips(weight, {rows, strip_bytes, kernel}, x, bias);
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

// The best tokens are scored again from unrounded inputs. A few of a decoder's outputs can be a
// hundred times the others, and rounding those then costs more than rounding the weights.
std::vector<Scores> KernelOps::best_tokens(const Matrix& weight, Tensor* bias, Tensor* hidden,
                                           const std::vector<Query>& queries, bool exact) {
    if (weight.num_rows < min_rough_vocabulary || !ggml_is_quantized(weight.type)) {
        return PortableOps::best_tokens(weight, bias, hidden, queries, exact);
    }
    const TileKernel* rough = exact ? nullptr : kernels_.tiles(weight.type, true);
    if (rough && rough->bits == 3 && weight.num_rows < min_three_bit_vocabulary) rough = nullptr;
    const int64_t num_candidates =
        rough && rough->bits == 3 ? three_bit_candidates : four_bit_candidates;
    const TensorCopy& stored = weight.kept_rows();  // First, so that tiling does not release them.
    Tensor* rough_logits =
        rough ? tiled_product(weight, hidden, bias, true) : product(weight, hidden, bias);
    std::vector<Scores> scores(queries.size());
    const auto select = [&](Tensor*, int64_t row) {
        const auto exact_logits = [&](const std::vector<int32_t>& tokens) {
            const float* position = values_of(hidden) + row * weight.row_size;
            std::vector<float> logits = multiply_rows(kernels_, weight, stored, position, tokens);
            if (bias) {
                for (size_t i = 0; i < tokens.size(); ++i) logits[i] += values_of(bias)[tokens[i]];
            }
            return logits;
        };
        const float* own = values_of(rough_logits) + row * weight.num_rows;
        scores[row] = rescore(own, weight.num_rows, queries[row], num_candidates, exact_logits);
    };
    const int64_t work = ggml_nelements(rough_logits) * work_per_value;
    compute(for_each({ggml_nrows(hidden), work, select}, {1}, {rough_logits, hidden}));
    return scores;
}

}  // namespace unity
