// Attention in stock ggml nodes. Flash attention is not used, as its bias rounds through f16.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/ops.h"

namespace unity {
namespace {

// ALiBi attends to whole blocks of this many keys, and masks the excess. ggml's sums then meet the
// same values in the same order, however many later positions are read in the same pass.
constexpr int64_t keys_per_block = 64;

// Turns scores by distance, `[2 * time - 1, queries, ...]`, into scores by key. Each query's window
// starts one place earlier than the last one's, which a row stride one element short expresses.
Tensor* by_key(Graph& graph, Tensor* by_distance) {
    const int64_t time = by_distance->ne[1];
    return ggml_view_4d(graph, by_distance, time, time, by_distance->ne[2], by_distance->ne[3],
                        by_distance->nb[1] - sizeof(float), by_distance->nb[2], by_distance->nb[3],
                        (time - 1) * sizeof(float));
}

Tensor* some_rows(Graph& graph, Tensor* x, int64_t first, int64_t count) {
    return ggml_view_2d(graph, x, x->ne[0], count, x->nb[1], first * x->nb[1]);
}

// Makes room in the cache, and fills the new rows with zeros. A masked value is still multiplied by
// a weight of zero, so it must not be NaN.
void reserve_zeroed(KeyValueCache& cache, int64_t width, int64_t num_rows,
                    ggml_backend_buffer_type_t memory) {
    const size_t old_bytes = cache.capacity() * width * sizeof(float);
    cache.reserve(width, num_rows, memory);
    for (Tensor* rows : {cache.keys, cache.values}) {
        ggml_backend_tensor_memset(rows, 0, old_bytes, ggml_nbytes(rows) - old_bytes);
    }
}

}  // namespace

Tensor* Ops::split_heads(Tensor* x, int64_t num_heads) {
    x = ggml_reshape_4d(graph, x, x->ne[0] / num_heads, num_heads, x->ne[1], x->ne[2]);
    return ggml_permute(graph, x, 0, 2, 1, 3);
}

// Returns attention's scores before they are scaled. `queries` and `keys` are split into heads.
Tensor* Ops::scores_with_distances(Tensor* queries, Tensor* keys, const DistanceKeys& distances) {
    const int64_t head_dim = queries->ne[0], time = queries->ne[1], num_heads = queries->ne[2];
    std::vector<int32_t> rows;
    for (int64_t distance = 1 - time; distance < time; ++distance) {
        const int64_t last_row = distances.keys->ne[1] - 1;
        rows.push_back(std::clamp<int64_t>(distances.zero_row + distance, 0, last_row));
    }
    Tensor* table = select_rows(distances.keys, graph.indices(rows));
    table = split_heads(table, table->ne[0] / head_dim);  // Into one head, if all share the keys.
    const auto biased = [&](Tensor* bias) {
        if (!bias) return queries;
        return ggml_add(graph, queries, ggml_reshape_3d(graph, bias, head_dim, 1, num_heads));
    };
    Tensor* by_content = dot_products(keys, biased(distances.content_bias));
    Tensor* by_distance = dot_products(table, biased(distances.distance_bias));
    // Copied, because Metal adds four floats at a time, and the view's rows are not so aligned.
    return ggml_add(graph, by_content, ggml_cont(graph, by_key(graph, by_distance)));
}

// Returns the bias as `[keys, queries, heads]`, with an axis for the batch if its sequences differ.
// Layers that share a table share the result too.
Tensor* Ops::bias_by_key(const DistanceBias& bias, int64_t num_queries, int64_t num_keys) {
    std::vector<int64_t> key = {reinterpret_cast<intptr_t>(bias.table), num_queries};
    key.insert(key.end(), bias.skipped.begin(), bias.skipped.end());
    return graph.shared({"bias by key", key, bias.rows}, [&] {
        const std::vector<int32_t> skipped = bias.skipped.empty() ? std::vector{0} : bias.skipped;
        std::vector<int32_t> rows;
        for (const int32_t num_skipped : skipped) {
            for (int64_t query = 0; query < num_queries; ++query) {
                const auto first = bias.rows.begin() + (num_queries - 1 - query);
                rows.insert(rows.end(), first + num_skipped, first + num_keys);
                rows.insert(rows.end(), num_skipped, 0);  // For keys that are masked.
            }
        }
        Tensor* values =
            ggml_reshape_4d(graph, look_up(*bias.table, graph.indices(rows)), bias.table->row_size,
                            num_keys, num_queries, skipped.size());
        return ggml_cont(graph, ggml_permute(graph, values, 2, 0, 1, 3));
    });
}

Tensor* Ops::attention_weights(const Queries& queries, const Seqs& keys) {
    Tensor* q = ggml_cont(graph, split_heads(queries.values, queries.num_heads));
    Tensor* k = split_heads(keys.values, queries.num_heads);
    Tensor* scores =
        queries.distances ? scores_with_distances(q, k, *queries.distances) : dot_products(k, q);
    Tensor* mask = attention_mask(q->ne[1], keys.time(), queries.visibility, keys.lens);
    if (!queries.bias.table) return ggml_soft_max_ext(graph, scores, mask, queries.scale, 0);
    scores = add(scale(scores, queries.scale), bias_by_key(queries.bias, q->ne[1], keys.time()));
    return ggml_soft_max_ext(graph, scores, mask, 1, 0);
}

// Returns the sums of the values under `weights`, which are `[keys, queries, heads, batch]`. The
// heads of the result are joined again.
Tensor* Ops::weighted_values(Tensor* weights, Tensor* values) {
    // [keys, head_dim, heads, batch]
    Tensor* v = ggml_cont(graph, ggml_transpose(graph, split_heads(values, weights->ne[2])));
    // [head_dim, heads, queries, batch]
    Tensor* heads = ggml_permute(graph, dot_products(v, weights), 0, 2, 1, 3);
    return ggml_cont_3d(graph, heads, values->ne[0], weights->ne[1], weights->ne[3]);
}

Tensor* Ops::attend(const Queries& queries, const KeysAndValues& memory) {
    return weighted_values(attention_weights(queries, memory.keys), memory.values);
}

Tensor* Ops::attend_cached(const Queries& queries, const CachedRows& memory) {
    return Ops::attend(queries, recall(memory));
}

Tensor* Ops::attend_to_sources(const Queries& queries, const void* layer,
                               const KeysAndValues* added) {
    KeyValueCache& cache = state->cache(layer);
    const State::Step& step = state->source_step();
    if (added) remember(cache, step.written, *added);
    return attend_cached(queries, {step.read, &cache, false});
}

// The rows are an input, so that a step's graph can be the same as the last one's.
void Ops::remember(KeyValueCache& cache, const std::vector<int32_t>& rows,
                   const KeysAndValues& added) {
    const int64_t count = rows.size();
    cache.reserve(added.keys.dim(), *std::max_element(rows.begin(), rows.end()) + 1,
                  cache_memory());
    Tensor* indices = graph.shared(
        {"new rows", {}, rows}, [&] { return ggml_reshape_1d(graph, graph.indices(rows), count); });
    const auto write = [&](Tensor* positions, Tensor* table) {
        Tensor* flat = ggml_reshape_2d(graph, positions, table->ne[0], count);
        graph.schedule(ggml_set_rows(graph, table, flat, indices));
    };
    write(added.keys.values, cache.keys);
    write(added.values, cache.values);
}

KeysAndValues Ops::recall(const CachedRows& memory) {
    Tensor* rows = graph.shared({"cached rows", {memory.batch, memory.grows}, memory.rows}, [&] {
        return graph.input(GGML_TYPE_I32, memory.rows.data(), 1, memory.length(), memory.batch);
    });
    return {{select_rows(memory.cache->keys, rows), memory.lens},
            select_rows(memory.cache->values, rows)};
}

// Returns `[keys, queries]`, with minus the distance back to each key, and -inf for a later key.
Tensor* Ops::distance_mask(int64_t first_position, int64_t num_queries, int64_t num_keys) {
    return graph.shared({"distances", {first_position, num_queries, num_keys}, {}}, [&] {
        std::vector<float> mask;
        for (int64_t query = first_position; query < first_position + num_queries; ++query) {
            for (int64_t key = 0; key < num_keys; ++key) {
                mask.push_back(key <= query ? key - query : -INFINITY);
            }
        }
        return graph.input(GGML_TYPE_F32, mask.data(), num_keys, num_queries);
    });
}

Tensor* Ops::attend_alibi_sequence(const AlibiInputs& inputs,
                                   const AlibiInputs::Sequence& sequence) {
    const int64_t dim = inputs.qkv->ne[0] / 3, count = sequence.count;
    const auto third = [&](int index) {
        const size_t row_bytes = inputs.qkv->nb[1];
        const size_t offset_bytes = sequence.first_row * row_bytes + index * dim * sizeof(float);
        Tensor* own =
            ggml_cont(graph, ggml_view_2d(graph, inputs.qkv, dim, count, row_bytes, offset_bytes));
        return std::isinf(inputs.clip) ? own : ggml_clamp(graph, own, -inputs.clip, inputs.clip);
    };
    const int64_t num_keys = GGML_PAD(sequence.first_position + count, keys_per_block);
    Tensor *keys = third(1), *values = third(2);
    if (KeyValueCache* cache = sequence.cache) {
        reserve_zeroed(*cache, dim, num_keys, cache_memory());
        std::vector<int32_t> rows(count);
        std::iota(rows.begin(), rows.end(), sequence.first_position);
        remember(*cache, rows, {{keys, {}}, values});
        keys = some_rows(graph, cache->keys, 0, num_keys);
        values = some_rows(graph, cache->values, 0, num_keys);
    } else {
        keys = pad(keys, 0, num_keys - count);
        values = pad(values, 0, num_keys - count);
    }
    Tensor* q = ggml_cont(graph, split_heads(third(0), inputs.num_heads));
    Tensor* scores = dot_products(split_heads(keys, inputs.num_heads), q);
    Tensor* mask = distance_mask(sequence.first_position, count, num_keys);
    const float factor = 1 / std::sqrt(static_cast<float>(q->ne[0]));
    // Given a largest bias, ggml multiplies the mask by each head's slope.
    return weighted_values(ggml_soft_max_ext(graph, scores, mask, factor, inputs.bias_max), values);
}

Tensor* Ops::attend_alibi(const AlibiInputs& inputs) {
    std::vector<Tensor*> parts;
    for (const auto& sequence : inputs.sequences) {
        parts.push_back(attend_alibi_sequence(inputs, sequence));
    }
    // Joined in pairs, so that no row is copied once for every sequence.
    for (size_t step = 1; step < parts.size(); step *= 2) {
        for (size_t i = 0; i + step < parts.size(); i += 2 * step) {
            parts[i] = ggml_concat(graph, parts[i], parts[i + step], 1);
        }
    }
    return ggml_reshape_3d(graph, parts[0], parts[0]->ne[0], inputs.qkv->ne[1], inputs.qkv->ne[2]);
}

}  // namespace unity
