#include "compute/ops.h"

#include <algorithm>
#include <cmath>

#include "base/sizes.h"

namespace unity {
namespace {

std::vector<float> packed_mask(const std::vector<Span>& spans, int64_t size,
                               Visibility visibility) {
    std::vector<float> mask(checked_size(size * size), -INFINITY);
    for (const Span& span : spans) {
        for (int64_t position = 0; position < span.count; ++position) {
            float* own_keys = &mask[(span.first_row + position) * size + span.first_row];
            const auto [first, end] = visibility.keys_for(position, span.count);
            std::fill(own_keys + first, own_keys + end, 0.0f);
        }
    }
    return mask;
}

}  // namespace

std::vector<int32_t> Ops::positions_of(const Tensor* x) const {
    std::vector<int32_t> positions;
    const auto add_run = [&](int64_t first, int64_t count) {
        for (int64_t i = 0; i < count; ++i) positions.push_back(first + i);
    };
    for (const Span& span : spans) add_run(span.first_position, span.count);
    if (!spans.empty()) return positions;
    bool are_level = true;
    for (int64_t b = 0; b < x->ne[2]; ++b) {
        add_run(state ? state->length_of(b) : 0, x->ne[1]);
        are_level = are_level && positions.back() == positions[x->ne[1] - 1];
    }
    if (are_level) positions.resize(x->ne[1]);
    return positions;
}

void Ops::note_input(const Matrix& weight, Tensor* x) {
    if (executor_.observer) graph.mark_input_of(weight.name, x);
}

Tensor* Ops::project(const Matrix& weight, Tensor* x, Tensor* bias) {
    note_input(weight, x);
    return product(weight, x, bias);
}

std::vector<Tensor*> Ops::compute(std::vector<Tensor*> outputs) {
    const size_t num_asked = outputs.size();
    for (const auto& [layer, queries] : watched_queries) outputs.push_back(queries);
    for (Tensor*& output : outputs) {
        const bool has_no_memory_of_its_own = output->view_src || output->op == GGML_OP_NONE;
        if (has_no_memory_of_its_own) output = ggml_cont(graph, output);
        ggml_set_output(output);
        graph.schedule(output);
    }
    executor_.run(graph);
    for (Tensor*& output : outputs) output = executor_.fetch(output);
    size_t next = num_asked;
    for (auto& [layer, queries] : watched_queries) queries = outputs[next++];
    outputs.resize(num_asked);
    return outputs;
}

Tensor* Ops::attention_mask(int64_t num_queries, int64_t num_keys, Visibility visibility,
                            const std::vector<int32_t>& key_lens) {
    const auto [causal, chunk_size, left_chunks] = visibility;
    if (!spans.empty()) {
        return graph.shared({"packed mask", {causal, chunk_size, left_chunks}, {}}, [&] {
            const std::vector<float> mask = packed_mask(spans, num_keys, visibility);
            return graph.input(GGML_TYPE_F32, mask.data(), num_keys, num_keys);
        });
    }
    if (key_lens.empty() && !chunk_size && (!causal || num_queries == 1)) return nullptr;
    const Graph::Key key{
        "mask", {num_queries, num_keys, causal, chunk_size, left_chunks}, key_lens};
    return graph.shared(key, [&] {
        const int64_t batch = std::max<int64_t>(1, key_lens.size());
        std::vector<float> mask(checked_size(batch * num_queries * num_keys), -INFINITY);
        float* row = mask.data();
        for (int64_t b = 0; b < batch; ++b) {
            const int64_t length = key_lens.empty() ? num_keys : key_lens[b];
            for (int64_t position = num_keys - num_queries; position < num_keys; ++position) {
                const auto [first, end] = visibility.keys_for(position, length);
                std::fill(row + first, row + end, 0.0f);
                row += num_keys;
            }
        }
        return graph.input(GGML_TYPE_F32, mask.data(), num_keys, num_queries, 1, batch);
    });
}

Tensor* Ops::zero_padding(const Seqs& x) {
    if (x.lens.empty()) return x.values;
    Tensor* keep = graph.shared({"keep", {x.time()}, x.lens}, [&] {
        std::vector<float> ones(x.batch() * x.time());
        for (int64_t b = 0; b < x.batch(); ++b) std::fill_n(&ones[b * x.time()], x.lens[b], 1.0f);
        return graph.input(GGML_TYPE_F32, ones.data(), 1, x.time(), x.batch());
    });
    return multiply(x.values, keep);
}

}  // namespace unity
