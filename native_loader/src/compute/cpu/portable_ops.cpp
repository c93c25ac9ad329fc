#include "compute/cpu/portable_ops.h"

#include <algorithm>
#include <cmath>

#include "compute/cpu/paged_attention.h"

namespace unity {
namespace {

// Heads past a power of two take the slopes halfway between those of the heads before.
float alibi_slope(int64_t head, int64_t num_heads, float bias_max) {
    const int64_t whole = int64_t{1} << std::ilogb(num_heads);
    const double steps = head < whole ? head + 1 : head - whole + 0.5;
    return std::exp2(-steps * bias_max / whole);
}

}  // namespace

Tensor* PortableOps::for_each(Loop loop, std::vector<int64_t> ne, std::vector<Tensor*> sources) {
    ne.resize(GGML_MAX_DIMS, 1);
    // ggml only plans this node's memory. The executor runs it.
    Tensor* node = ggml_custom_4d(graph, GGML_TYPE_F32, ne[0], ne[1], ne[2], ne[3], sources.data(),
                                  sources.size(), nullptr, 1, nullptr);
    node->extra = &loops_.emplace_back(std::move(loop));
    return node;
}

Tensor* PortableOps::look_up(const Matrix& table, Tensor* indices) {
    const TensorCopy& rows = table.kept_rows();
    const auto decode = [&table, &rows, indices](Tensor* result, int64_t i) {
        const int32_t row = static_cast<const int32_t*>(indices->data)[i];
        decode_row(table.type, rows.bytes(row * table.row_bytes, table.row_bytes), table.row_size,
                   values_of(result) + i * table.row_size);
    };
    const int64_t count = ggml_nelements(indices);
    return for_each({count, count * table.row_size * work_per_value, decode},
                    {table.row_size, indices->ne[1], indices->ne[2]}, {indices});
}

Tensor* PortableOps::overlap_add(Tensor* windows, int64_t stride, int64_t trim, Tensor* bias) {
    constexpr int64_t positions_per_task = 64;
    const int64_t dim = bias->ne[0], size = windows->ne[0] / dim;
    const int64_t num_windows = windows->ne[1], batch = windows->ne[2];
    const int64_t length = (num_windows - 1) * stride + size - 2 * trim;
    const int64_t num_runs = divide_up(length, positions_per_task);
    const auto sum_run = [=](Tensor* result, int64_t task) {
        const int64_t sequence = task / num_runs, first = task % num_runs * positions_per_task;
        const float* own = values_of(windows) + sequence * num_windows * size * dim;
        for (int64_t i = first; i < std::min(first + positions_per_task, length); ++i) {
            float* sum = values_of(result) + (sequence * length + i) * dim;
            std::copy_n(values_of(bias), dim, sum);
            int64_t window = std::min((i + trim) / stride, num_windows - 1);
            for (int64_t tap = i + trim - window * stride; tap < size && window >= 0;
                 tap += stride, --window) {
                const float* term = own + (window * size + tap) * dim;
                for (int64_t channel = 0; channel < dim; ++channel) sum[channel] += term[channel];
            }
        }
    };
    const int64_t work = ggml_nelements(windows) * work_per_value;
    return for_each({batch * num_runs, work, sum_run}, {dim, length, batch}, {windows});
}

Tensor* PortableOps::attend_alibi(const AlibiInputs& inputs) {
    Tensor* qkv = inputs.qkv;
    const int64_t dim = qkv->ne[0] / 3, head_dim = dim / inputs.num_heads;
    const int64_t num_sequences = inputs.sequences.size();
    int64_t work = 0;
    for (const auto& [cache, first_position, first_row, count] : inputs.sequences) {
        if (cache) reserve_pages(*cache, inputs.num_heads, head_dim, first_position + count);
        work += 2 * dim * count * (first_position + count);
    }
    const auto attend_head = [=](Tensor* result, int64_t task) {
        const AlibiInputs::Sequence& sequence = inputs.sequences[task % num_sequences];
        const int64_t head = task / num_sequences;
        CausalStep step;
        step.queries = values_of(qkv) + sequence.first_row * 3 * dim + head * head_dim;
        step.keys = step.queries + dim;
        step.values = step.keys + dim;
        step.input_stride = 3 * dim;
        step.output = values_of(result) + sequence.first_row * dim + head * head_dim;
        step.output_stride = dim;
        step.head_dim = head_dim;
        step.first_position = sequence.first_position;
        step.count = sequence.count;
        step.slope = alibi_slope(head, inputs.num_heads, inputs.bias_max);
        step.clip = inputs.clip;
        if (sequence.cache) return attend_paged(step, *sequence.cache, head);
        KeyValueCache unkept;
        reserve_pages(unkept, 1, head_dim, step.count);
        attend_paged(step, unkept, 0);
    };
    return for_each({num_sequences * inputs.num_heads, work, attend_head},
                    {dim, qkv->ne[1], qkv->ne[2]}, {qkv});
}

std::vector<Scores> PortableOps::best_tokens(const Matrix& weight, Tensor* bias, Tensor* hidden,
                                             const std::vector<Query>& queries, bool) {
    Tensor* logits = project(weight, hidden, bias);
    std::vector<Scores> scores(queries.size());
    const auto select = [&](Tensor*, int64_t row) {
        const float* own = values_of(logits) + row * weight.num_rows;
        scores[row] = select_scores(own, weight.num_rows, queries[row]);
    };
    const int64_t work = ggml_nelements(logits) * work_per_value;
    compute(for_each({ggml_nrows(logits), work, select}, {1}, {logits}));
    return scores;
}

}  // namespace unity
