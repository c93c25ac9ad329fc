#include "layers/attention.h"

#include <cmath>

#include "layers/fused_attention.h"

namespace unity {
namespace {

// 4 GiB of scores. Relative positions take three times that.
constexpr double max_scores = 1 << 30;

void check_size(int64_t num_queries, int64_t num_keys, int64_t num_matrices) {
    if (static_cast<double>(num_queries) * num_keys * num_matrices > max_scores) {
        bad_input("attention from ", num_queries, " to ", num_keys,
                  " positions needs over 2^30 scores; use shorter sequences or a smaller batch");
    }
}

Visibility read_visibility(const Scope& scope) {
    if (!scope.find("chunk_size")) return {scope.flag("causal")};
    return {scope.flag("causal"), scope.size("chunk_size"),
            scope.find("left_chunks") ? scope.integer("left_chunks") : INT32_MAX};
}

}  // namespace

MultiheadAttention::MultiheadAttention(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      num_heads_(scope.size("num_heads")),
      visibility_(read_visibility(scope)),
      q_proj_(scope.child<Linear>("q_proj", model_dim_)),
      k_proj_(scope.child<Linear>("k_proj", model_dim_)),
      v_proj_(scope.child<Linear>("v_proj", model_dim_)),
      positions_(scope.optional<RelativePositions>("sdpa", model_dim_)),
      output_proj_(scope.child<Linear>("output_proj", model_dim_)) {
    input_dim = output_dim = model_dim_;
    scope.require(model_dim_ % num_heads_ == 0, "num_heads must divide model_dim");
    scope.require(!positions_ || positions_->num_heads == num_heads_,
                  "sdpa must have the same num_heads");
}

// [model_dim, time, batch] -> [head_dim, time, heads, batch]
ggml_tensor* MultiheadAttention::split_heads(Graph& graph, ggml_tensor* x) const {
    x = ggml_reshape_4d(graph, x, model_dim_ / num_heads_, num_heads_, x->ne[1], x->ne[2]);
    return ggml_permute(graph, x, 0, 2, 1, 3);
}

void MultiheadAttention::append_to_cache(Graph& graph, const Seqs& source,
                                         int64_t first_row) const {
    const int64_t num_rows = source.time() * source.batch();
    KeyValueCache& cache = graph.state()->cache(this);
    cache.reserve(model_dim_, first_row + num_rows);
    const auto append = [&](const Linear& projection, ggml_tensor* rows) {
        ggml_tensor* free_rows =
            ggml_view_2d(graph, rows, model_dim_, num_rows, rows->nb[1], first_row * rows->nb[1]);
        graph.schedule(ggml_cpy(graph, projection.forward(graph, source.values), free_rows));
    };
    append(k_proj_, cache.keys);
    append(v_proj_, cache.values);
}

// Appends this step's keys and values, and returns the rows that each sequence attends to.
ggml_tensor* MultiheadAttention::update_cache(Graph& graph, const Seqs& x,
                                              const Seqs* memory) const {
    State& state = *graph.state();
    if (positions_ || visibility_.chunk_size) {
        bad_input("relative positions and chunks need the whole sequence, and take no state");
    }
    if (!memory) {
        append_to_cache(graph, x, state.num_rows());
    } else if (state.num_steps() == 0) {
        state.set_sources(memory->batch(), memory->time(), memory->lens);
        append_to_cache(graph, *memory, 0);
    }
    return graph.shared({memory ? "source rows" : "self rows", {}, {}}, [&] {
        return graph.indices(memory ? state.source_rows() : state.self_rows(x.batch(), x.time()));
    });
}

MultiheadAttention::KeysAndValues MultiheadAttention::keys_and_values(Graph& graph, const Seqs& x,
                                                                      const Seqs* memory) const {
    State* state = graph.state();
    if (!state) {
        const Seqs& source = memory ? *memory : x;
        check_size(x.time(), source.time(), num_heads_ * x.batch());
        if (positions_ && source.time() != x.time()) {
            bad_input("relative positions need as many keys as queries");
        }
        return {source.with(k_proj_.forward(graph, source.values)),
                v_proj_.forward(graph, source.values)};
    }
    ggml_tensor* rows = update_cache(graph, x, memory);
    check_size(x.time(), rows->ne[0] / x.batch(), num_heads_ * x.batch());
    const auto gather = [&](ggml_tensor* cached) {
        return ggml_reshape_3d(graph, ggml_get_rows(graph, cached, rows), model_dim_,
                               rows->ne[0] / x.batch(), x.batch());
    };
    const KeyValueCache& cache = state->cache(this);
    return {{gather(cache.keys), memory ? state->source_lens() : std::vector<int32_t>()},
            gather(cache.values)};
}

// [keys, queries, heads, batch]
ggml_tensor* MultiheadAttention::weights(Graph& graph, const Seqs& x, const Seqs& keys,
                                         bool is_self) const {
    ggml_tensor* q = ggml_cont(graph, split_heads(graph, q_proj_.forward(graph, x.values)));
    ggml_tensor* k = split_heads(graph, keys.values);
    ggml_tensor* scores = positions_ ? positions_->scores(graph, q, k) : ggml_mul_mat(graph, k, q);
    const Visibility visibility = is_self || keys.time() == x.time() ? visibility_ : Visibility();
    ggml_tensor* mask = graph.attention_mask(x.time(), keys.time(), visibility, keys.lens);
    return ggml_soft_max_ext(graph, scores, mask, 1 / std::sqrt(static_cast<float>(q->ne[0])), 0);
}

ggml_tensor* MultiheadAttention::forward(Graph& graph, const Seqs& x, const Seqs* memory) const {
    if (State* state = graph.state(); state && graph.kernels() && x.time() == 1) {
        ggml_tensor* rows = update_cache(graph, x, memory);
        return output_proj_.forward(
            graph,
            cached_attention(graph, q_proj_.forward(graph, x.values), state->cache(this), rows,
                             memory ? state->source_lens() : std::vector<int32_t>(), num_heads_));
    }
    const auto [keys, values] = keys_and_values(graph, x, memory);
    if (graph.kernels() && !graph.state()) {
        const Visibility visibility = keys.time() == x.time() ? visibility_ : Visibility();
        return output_proj_.forward(
            graph, fused_attention(graph, q_proj_.forward(graph, x.values), keys, values,
                                   num_heads_, visibility, positions_));
    }
    // [keys, head_dim, heads, batch]
    ggml_tensor* v = ggml_cont(graph, ggml_transpose(graph, split_heads(graph, values)));
    ggml_tensor* heads = ggml_mul_mat(graph, v, weights(graph, x, keys, !memory));
    // [head_dim, heads, queries, batch]
    heads = ggml_permute(graph, heads, 0, 2, 1, 3);
    return output_proj_.forward(graph, ggml_cont_3d(graph, heads, model_dim_, x.time(), x.batch()));
}

std::vector<std::string> MultiheadAttention::extra_outputs() const {
    return {"attn_weights", "keys", "values"};
}

Seqs MultiheadAttention::run(Graph& graph, const Call& call) const {
    if (call.output.empty()) return call.x.with(forward(graph, call.x, call.memory));
    const auto [keys, values] = keys_and_values(graph, call.x, call.memory);
    if (call.output == "attn_weights") return {weights(graph, call.x, keys, !call.memory), {}};
    return {split_heads(graph, call.output == "keys" ? keys.values : values), {}};
}

Seqs CausalMask::run(Graph& graph, const Call& call) const {
    const int64_t time = call.x.time();
    check_size(time, time, 1);
    return {graph.attention_mask(time, time, {true}, {static_cast<int32_t>(time)}), {}};
}

}  // namespace unity
