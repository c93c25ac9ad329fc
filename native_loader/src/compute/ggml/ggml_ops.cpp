// The operations in stock ggml nodes, except for attention.
#include <ggml-cpu.h>

#include <algorithm>
#include <cmath>

#include "compute/ops.h"

namespace unity {
namespace {

constexpr int64_t upload_step_bytes = 8 << 20;

// A matrix as a ggml tensor on the CPU.
struct PlainMatrix {
    PlainMatrix(const Matrix& matrix, Executor& executor)
        : context(new_context(ggml_tensor_overhead())),
          tensor(ggml_new_tensor_2d(context.get(), matrix.type, matrix.row_size, matrix.num_rows)) {
        const std::string_view rows = matrix.keep_whole(executor.sharing());
        // ggml's interface is not const, but a graph never writes to a weight.
        char* data = const_cast<char*>(rows.data());
        buffer.reset(ggml_backend_cpu_buffer_from_ptr(data, rows.size()));
        ggml_backend_tensor_alloc(buffer.get(), tensor, data);
    }

    Context context;
    Tensor* tensor;
    Buffer buffer;
};

// A matrix in its place on a GPU.
struct UploadedMatrix {
    explicit UploadedMatrix(const Matrix& matrix) : tensor(matrix.place_on_device) {
        const int64_t step = 1 + upload_step_bytes / matrix.row_bytes;
        std::vector<char> scratch;
        for (int64_t first = 0; first < matrix.num_rows; first += step) {
            const std::string_view rows = matrix.read_rows(first, step, scratch);
            ggml_backend_tensor_set(tensor, rows.data(), first * matrix.row_bytes, rows.size());
        }
        matrix.release();
    }

    Tensor* tensor;
};

Tensor* tensor_of(const Matrix& matrix, Executor& executor) {
    if (matrix.place_on_device) return matrix.as<UploadedMatrix>().tensor;
    return matrix.as<PlainMatrix>(executor).tensor;
}

// Returns logits in which the tokens that each query rules out come last.
Tensor* with_ruled_out_last(Graph& graph, Tensor* logits, const std::vector<Query>& queries) {
    const int64_t size = logits->ne[0];
    std::vector<const std::vector<int32_t>*> lists;  // The queries share a few.
    std::vector<int32_t> rows;
    for (const Query& query : queries) {
        rows.push_back(std::find(lists.begin(), lists.end(), query.ruled_out) - lists.begin());
        if (size_t(rows.back()) == lists.size()) lists.push_back(query.ruled_out);
    }
    if (lists.size() == 1 && !lists[0]) return logits;
    std::vector<float> penalties(lists.size() * size);
    for (size_t i = 0; i < lists.size(); ++i) {
        if (!lists[i]) continue;
        for (const int32_t token : *lists[i]) penalties[i * size + token] = -1e30f;
    }
    Tensor* table = graph.input(GGML_TYPE_F32, penalties.data(), size, lists.size());
    Tensor* indices = graph.input(GGML_TYPE_I32, rows.data(), rows.size());
    return ggml_add(graph, logits, ggml_get_rows(graph, table, indices));
}

// One position's share of what `best_tokens` computed.
struct Selection {
    int64_t num_best;
    const int32_t* best_tokens;  // These are in no particular order.
    const float* best_logits;
    float top_logit, top_probability;  // Those of the best token, even if it is ruled out.
    const float* wanted_logits;
};

// The softmax of an unlikely token underflows. So only the best token's is used, and the others'
// log-probabilities follow from their logits.
Scores to_scores(const Selection& found, const Query& query) {
    const float top_log_prob = std::log(found.top_probability);
    if (!std::isfinite(top_log_prob)) return undefined_scores(query);
    const auto log_prob = [&](float logit) { return logit - found.top_logit + top_log_prob; };

    Scores scores;
    for (int64_t i = 0; i < found.num_best; ++i) {
        scores.best.push_back({found.best_tokens[i], log_prob(found.best_logits[i])});
    }
    std::sort(scores.best.begin(), scores.best.end());
    scores.best.resize(std::clamp<int64_t>(query.num_best, 1, found.num_best));
    for (size_t i = 0; i < query.wanted.size(); ++i) {
        scores.wanted.push_back(log_prob(found.wanted_logits[i]));
    }
    return scores;
}

}  // namespace

Tensor* Ops::dot_products(Tensor* a, Tensor* b) {
    return ggml_mul_mat(graph, a, b);
}

// Left alone, ggml would round the inputs again for each slice of the product. It would also round
// to f16 or not by the shape, so that a batch changed the result.
Tensor* Ops::inputs_for(const Matrix& weight, Tensor* columns) {
    const ggml_type type = ggml_get_type_traits_cpu(weight.type)->vec_dot_type;
    return type == GGML_TYPE_F32 ? columns : ggml_cast(graph, columns, type);
}

Tensor* Ops::product(const Matrix& weight, Tensor* x, Tensor* bias) {
    // As one matrix, so that the weights are read once and not once for each sequence.
    Tensor* columns = ggml_reshape_2d(graph, x, x->ne[0], ggml_nrows(x));
    Tensor* y = dot_products(tensor_of(weight, executor_), inputs_for(weight, columns));
    if (bias) y = ggml_add(graph, y, bias);
    return ggml_reshape_3d(graph, y, y->ne[0], x->ne[1], x->ne[2]);
}

// ggml may round a product's inputs, or sums of them, to f16, where large ones would overflow. So
// they are scaled down and the result is scaled up, by a power of two, which loses no precision.
Tensor* Ops::project_large(const Matrix& weight, Tensor* x, Tensor* bias) {
    constexpr float headroom = 128;
    note_input(weight, x);
    Tensor* y = scale(product(weight, scale(x, 1 / headroom), nullptr), headroom);
    return bias ? add(y, bias) : y;
}

Tensor* Ops::look_up(const Matrix& table, Tensor* indices) {
    return select_rows(tensor_of(table, executor_), indices);
}

Tensor* Ops::select_rows(Tensor* x, Tensor* indices) {
    Tensor* rows =
        ggml_get_rows(graph, x, ggml_reshape_1d(graph, indices, ggml_nelements(indices)));
    return ggml_reshape_3d(graph, rows, x->ne[0], indices->ne[1], indices->ne[2]);
}

Tensor* Ops::layer_norm(Tensor* x, Tensor* weight, Tensor* bias, float eps) {
    Tensor* y = ggml_mul(graph, ggml_norm(graph, x, eps), weight);
    return bias ? ggml_add(graph, y, bias) : y;
}

Tensor* Ops::rms_norm(Tensor* x, Tensor* weight, float eps) {
    return ggml_mul(graph, ggml_rms_norm(graph, x, eps), weight);
}

// `ggml_gelu` would round through f16.
Tensor* Ops::activate(Function function, Tensor* x) {
    if (function == Function::relu) return ggml_relu(graph, x);
    if (function == Function::silu) return ggml_silu(graph, x);
    if (function == Function::gelu) return ggml_gelu_erf(graph, x);
    Tensor* factor = ggml_scale_bias(graph, multiply(x, x), tanh_gelu_cubic, tanh_gelu_linear);
    return multiply(x, ggml_sigmoid(graph, multiply(x, factor)));
}

Tensor* Ops::gate(Tensor* x) {
    const int64_t dim = x->ne[0] / 2;
    const auto half = [&](size_t offset_bytes) {
        return ggml_view_3d(graph, x, dim, x->ne[1], x->ne[2], x->nb[1], x->nb[2], offset_bytes);
    };
    Tensor* gates = ggml_sigmoid(graph, ggml_cont(graph, half(dim * sizeof(float))));
    return ggml_mul(graph, gates, half(0));
}

Tensor* Ops::some_features(Tensor* x, int64_t first, int64_t count) {
    return ggml_cont(graph, ggml_view_3d(graph, x, count, x->ne[1], x->ne[2], x->nb[1], x->nb[2],
                                         first * sizeof(float)));
}

Tensor* Ops::pad(Tensor* x, int64_t before, int64_t after) {
    return ggml_pad_ext(graph, x, 0, 0, before, after, 0, 0, 0, 0);
}

Tensor* Ops::join_positions(Tensor* x, int64_t count) {
    const int64_t dim = x->ne[0], time = x->ne[1] / count, batch = x->ne[2];
    Tensor* kept = ggml_view_3d(graph, x, dim, time * count, batch, x->nb[1], x->nb[2], 0);
    return ggml_cont_3d(graph, kept, dim * count, time, batch);
}

Tensor* Ops::windows(Tensor* x, int64_t size, int64_t stride, int64_t dilation) {
    if (size == 1 && stride == 1) return x;
    // Only the kernel's shape is read. `ggml_conv_1d` would unfold to f16.
    Tensor* kernel = ggml_new_tensor_2d(graph, GGML_TYPE_F32, size, x->ne[0]);
    Tensor* by_channel = ggml_cont(graph, ggml_transpose(graph, x));
    return ggml_im2col(graph, kernel, by_channel, stride, 0, 0, 0, dilation, 0, false,
                       GGML_TYPE_F32);
}

Tensor* Ops::convolve_depthwise(Tensor* x, Tensor* taps) {
    const int64_t channels = x->ne[0], batch = x->ne[2];
    // Both as views: [taps, 1, 1, channels] and [time, 1, channels, batch].
    Tensor* kernel = ggml_reshape_3d(graph, taps, 1, channels, ggml_nelements(taps) / channels);
    kernel = ggml_permute(graph, kernel, 2, 3, 0, 1);
    Tensor* image = ggml_reshape_4d(graph, x, channels, x->ne[1], 1, batch);
    image = ggml_permute(graph, image, 2, 0, 1, 3);
    // `ggml_conv_1d_dw` would round through f16.
    Tensor* y = ggml_conv_2d_dw_direct(graph, kernel, image, 1, 1, 0, 0, 1, 1);
    return ggml_cont_3d(graph, ggml_permute(graph, y, 1, 2, 0, 3), channels, y->ne[0], batch);
}

Tensor* Ops::convolve(const Matrix& weight, Tensor* x, const Convolution& convolution) {
    const auto& [size, dilation, slope, bias, residual] = convolution;
    if (slope != 1) x = ggml_leaky_relu(graph, x, slope, false);
    const int64_t reach = size / 2 * dilation;
    if (reach != 0) x = pad(x, reach, reach);
    Tensor* y = project(weight, windows(x, size, 1, dilation), bias);
    return residual ? add(y, residual) : y;
}

// Each window is cut into pieces of `stride` positions. The first pieces of all the windows then
// lie end to end in the result. So do their second pieces, one piece later, and so on. The result
// is the sum of those shifted sequences.
Tensor* Ops::overlap_add(Tensor* windows, int64_t stride, int64_t trim, Tensor* bias) {
    const int64_t dim = bias->ne[0], size = windows->ne[0] / dim;
    const int64_t num_windows = windows->ne[1], batch = windows->ne[2];
    const int64_t num_pieces = (size - 1) / stride + 1;
    Tensor* whole = ggml_pad(graph, windows, (num_pieces * stride - size) * dim, 0, 0, 0);
    const size_t position_bytes = dim * sizeof(float);
    Tensor* sum = nullptr;
    for (int64_t i = 0; i < num_pieces; ++i) {
        Tensor* pieces = ggml_view_3d(graph, whole, stride * dim, num_windows, batch, whole->nb[1],
                                      whole->nb[2], i * stride * position_bytes);
        pieces = pad(ggml_cont(graph, pieces), i, num_pieces - 1 - i);
        sum = sum ? add(sum, pieces) : pieces;
    }
    const int64_t length = (num_windows - 1) * stride + size - 2 * trim;
    Tensor* kept = ggml_view_3d(graph, sum, dim, length, batch, position_bytes, sum->nb[2],
                                trim * position_bytes);
    return add(ggml_cont(graph, kept), bias);
}

std::vector<Scores> Ops::best_tokens(const Matrix& weight, Tensor* bias, Tensor* hidden,
                                     const std::vector<Query>& queries, bool) {
    const int64_t size = weight.num_rows, batch = queries.size();
    // Every position gets as many best and wanted tokens as the position that needs most.
    int64_t num_best = 1, num_wanted = 1;
    for (const Query& query : queries) {
        num_best = std::clamp(query.num_best, num_best, size);
        num_wanted = std::max<int64_t>(num_wanted, query.wanted.size());
    }
    std::vector<int32_t> wanted(num_wanted * batch);
    for (int64_t i = 0; i < batch; ++i) {
        std::copy(queries[i].wanted.begin(), queries[i].wanted.end(), &wanted[i * num_wanted]);
    }

    Tensor* logits = ggml_reshape_2d(graph, project(weight, hidden, bias), size, batch);
    Tensor* best = ggml_top_k(graph, with_ruled_out_last(graph, logits, queries), num_best);
    Tensor* top = ggml_top_k(graph, logits, 1);
    const auto pick = [&](Tensor* values, Tensor* tokens) {
        return ggml_get_rows(graph, ggml_reshape_3d(graph, values, 1, size, batch), tokens);
    };
    const std::vector<Tensor*> found = compute(
        {best, pick(logits, best), pick(logits, top), pick(ggml_soft_max(graph, logits), top),
         pick(logits, graph.input(GGML_TYPE_I32, wanted.data(), num_wanted, batch))});

    std::vector<Scores> scores;
    for (int64_t i = 0; i < batch; ++i) {
        const Selection own{num_best,
                            static_cast<const int32_t*>(found[0]->data) + i * num_best,
                            values_of(found[1]) + i * num_best,
                            values_of(found[2])[i],
                            values_of(found[3])[i],
                            values_of(found[4]) + i * num_wanted};
        scores.push_back(to_scores(own, queries[i]));
    }
    return scores;
}

}  // namespace unity
