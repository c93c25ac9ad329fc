#include "matrix.h"

#include <algorithm>
#include <cstring>

#include "compute/allocation.h"

namespace unity {
namespace {

// How much of the file is read before its pages are released.
constexpr int64_t step_bytes = 8 << 20;
// The inputs that each tile of weights meets in turn should stay in the level 2 cache.
constexpr int64_t input_chunk_bytes = 400 << 10;
// Enough weights for a thread to stream, and few enough that the threads finish together.
constexpr int64_t task_bytes = 128 << 10;

int64_t divide_up(int64_t size, int64_t step) {
    return (size + step - 1) / step;
}

// `x` as `InputBlock`s. Several projections of one input share this.
ggml_tensor* rounded_inputs(Graph& graph, ggml_tensor* x, InputForm form) {
    const Graph::Key key{
        "rounded",
        {reinterpret_cast<intptr_t>(x), form.num_groups, static_cast<int64_t>(32 * form.zero)},
        {}};
    return graph.shared(key, [&] {
        const int64_t num_blocks = x->ne[0] / block_size;
        const auto round = [=, kernels = graph.kernels()](const float* position, float* blocks) {
            kernels->round_inputs(position, num_blocks, form,
                                  reinterpret_cast<InputBlock*>(blocks));
        };
        return graph.map_positions(x, num_blocks * sizeof(InputBlock) / sizeof(float), round);
    });
}

}  // namespace

void decode_row(ggml_type type, std::string_view row, int64_t size, float* values) {
    if (type == GGML_TYPE_F32) {
        std::memcpy(values, row.data(), row.size());
    } else {
        std::vector<uint64_t> aligned(row.size() / 8 + 1);
        std::memcpy(aligned.data(), row.data(), row.size());
        ggml_get_type_traits(type)->to_float(aligned.data(), values, size);
    }
}

Matrix::Matrix(const ModelFile& file, std::string name, const StoredTensor& stored,
               int64_t num_rows, int64_t row_size)
    : file_(file),
      name_(std::move(name)),
      stored_(stored),
      num_rows_(num_rows),
      row_size_(row_size) {}

std::string_view Matrix::stored_rows(int64_t first, int64_t count) const {
    const size_t row_bytes = stored_.data.size() / num_rows_;
    return stored_.data.substr(first * row_bytes, count * row_bytes);
}

ggml_tensor* Matrix::rows(Graph& graph, ggml_tensor* indices) const {
    const int64_t count = ggml_nelements(indices);
    return graph.for_each(
        count, {row_size_, count}, {indices}, [=](ggml_tensor* result, int64_t i) {
            decode_row(stored_.type, stored_rows(static_cast<const int32_t*>(indices->data)[i], 1),
                       row_size_, floats(result) + i * row_size_);
        });
}

std::unique_ptr<Matrix::Plain> Matrix::make_plain() const {
    auto plain = std::make_unique<Plain>();
    plain->context = new_context(ggml_tensor_overhead());
    plain->tensor = ggml_new_tensor_2d(plain->context.get(), stored_.type, row_size_, num_rows_);
    const std::string_view data = stored_.data;
    if (file_.is_aligned) {
        // ggml's interface is not const, but a graph never writes to a weight.
        char* mapped = const_cast<char*>(data.data());
        plain->buffer.reset(ggml_backend_cpu_buffer_from_ptr(mapped, data.size()));
        ggml_backend_tensor_alloc(plain->buffer.get(), plain->tensor, mapped);
        return plain;
    }
    plain->buffer = allocate(plain->tensor);
    for (size_t offset = 0; offset < data.size(); offset += step_bytes) {
        const std::string_view step = data.substr(offset, step_bytes);
        ggml_backend_tensor_set(plain->tensor, step.data(), offset, step.size());
        MappedFile::release(step);
    }
    return plain;
}

std::unique_ptr<PageBuffer> Matrix::make_tiles(const TileKernel& kernel) const {
    const int64_t num_strips = divide_up(num_rows_, tile_rows),
                  strip_bytes = kernel.strip_bytes(row_size_);
    auto buffer = std::make_unique<PageBuffer>(num_strips * strip_bytes);
    const int64_t step = divide_up(step_bytes, strip_bytes);
    for (int64_t first = 0; first < num_strips; first += step) {
        for (int64_t strip = first; strip < std::min(first + step, num_strips); ++strip) {
            kernel.pack(stored_rows(strip * tile_rows, 1).data(), num_rows_ - strip * tile_rows,
                        row_size_, static_cast<char*>(buffer->data()) + strip * strip_bytes);
        }
        MappedFile::release(stored_rows(first * tile_rows, step * tile_rows));
    }
    return buffer;
}

// Shares out strips of 32 rows, and chunks of the inputs' positions, among the threads.
ggml_tensor* Matrix::multiply(Graph& graph, const void* weights, int64_t strip_bytes,
                              ggml_tensor* inputs, ggml_tensor* bias,
                              void (*kernel)(const Product&)) const {
    const int64_t num_strips = divide_up(num_rows_, tile_rows), num_columns = ggml_nrows(inputs);
    const int64_t chunk = divide_up(num_columns, divide_up(ggml_nbytes(inputs), input_chunk_bytes));
    const int64_t task_strips = divide_up(task_bytes, strip_bytes);
    const int64_t tasks_per_chunk = divide_up(num_strips, task_strips);
    const auto run = [=](ggml_tensor* result, int64_t task) {
        const int64_t column = task / tasks_per_chunk * chunk;
        const int64_t first = task % tasks_per_chunk * task_strips;
        for (int64_t strip = first; strip < std::min(first + task_strips, num_strips); ++strip) {
            const int64_t row = strip * tile_rows;
            kernel({static_cast<const char*>(weights) + strip * strip_bytes,
                    floats(inputs) + column * inputs->ne[0], row_size_,
                    std::min(chunk, num_columns - column), bias ? floats(bias) + row : nullptr,
                    floats(result) + column * num_rows_ + row, num_rows_,
                    std::min(tile_rows, num_rows_ - row)});
        }
    };
    return graph.for_each(tasks_per_chunk * divide_up(num_columns, chunk),
                          {num_rows_, inputs->ne[1], inputs->ne[2]}, {inputs}, run);
}

ggml_tensor* Matrix::project_tiled(Graph& graph, ggml_tensor* x, ggml_tensor* bias,
                                   bool rough) const {
    const TileKernel& kernel = *graph.kernels()->tiles(stored_.type, rough);
    const PageBuffer& tiles =
        (rough ? rough_tiles_ : tiles_).get([&] { return make_tiles(kernel); });
    return multiply(graph, tiles.data(), kernel.strip_bytes(row_size_),
                    rounded_inputs(graph, x, kernel.inputs), bias, kernel.multiply);
}

ggml_tensor* Matrix::project(Graph& graph, ggml_tensor* x, ggml_tensor* bias) const {
    graph.observe(name_, x);
    if (const Kernels* kernels = graph.kernels()) {
        if (ggml_is_quantized(stored_.type)) return project_tiled(graph, x, bias, false);
        return multiply(
            graph, stored_.data.data(), tile_rows * stored_rows(0, 1).size(), x, bias,
            stored_.type == GGML_TYPE_F32 ? kernels->multiply_f32 : kernels->multiply_f16);
    }
    // As one matrix, so that the weights are read once and not once for each sequence.
    ggml_tensor* columns = ggml_reshape_2d(graph, x, x->ne[0], ggml_nrows(x));
    // Left alone, ggml would round the inputs again for each slice of the product. It would also
    // round to f16 or not by the shape, so that a batch changed the result.
    const ggml_type input_type = ggml_get_type_traits_cpu(stored_.type)->vec_dot_type;
    if (input_type != GGML_TYPE_F32) columns = ggml_cast(graph, columns, input_type);
    ggml_tensor* y = ggml_mul_mat(graph, plain_.get([&] { return make_plain(); }).tensor, columns);
    if (bias) y = ggml_add(graph, y, bias);
    return ggml_reshape_3d(graph, y, y->ne[0], x->ne[1], x->ne[2]);
}

bool Matrix::has_rough_form(const Graph& graph) const {
    return graph.kernels() && graph.kernels()->tiles(stored_.type, true);
}

ggml_tensor* Matrix::project_roughly(Graph& graph, ggml_tensor* x, ggml_tensor* bias) const {
    return project_tiled(graph, x, bias, true);
}

std::vector<float> Matrix::project_rows(const Kernels& kernels, const float* x,
                                        const std::vector<int32_t>& rows) const {
    const TileKernel& kernel = *kernels.tiles(stored_.type, false);
    const int64_t count = rows.size();
    std::vector<InputBlock> inputs(row_size_ / block_size);
    kernels.round_inputs(x, inputs.size(), kernel.inputs, inputs.data());
    std::vector<CacheLine> tiles(kernel.strip_bytes(row_size_) / sizeof(CacheLine));
    std::vector<float> products(count);
    std::string gathered;
    for (int64_t first = 0; first < count; first += tile_rows) {
        const int64_t size = std::min(tile_rows, count - first);
        gathered.clear();
        for (int64_t i = first; i < first + size; ++i) gathered += stored_rows(rows[i], 1);
        kernel.pack(gathered.data(), size, row_size_, tiles.data());
        kernel.multiply(
            {tiles.data(), inputs.data(), row_size_, 1, nullptr, &products[first], 0, size});
    }
    return products;
}

}  // namespace unity
