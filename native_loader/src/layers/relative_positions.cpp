#include "layers/relative_positions.h"

#include <algorithm>

namespace unity {
namespace {

// Turns scores by distance, `[2 * time - 1, queries, ...]`, into scores by key. Each query's window
// starts one place earlier than the last one's, which a row stride one element short expresses.
ggml_tensor* by_key(Graph& graph, ggml_tensor* by_distance) {
    const int64_t time = by_distance->ne[1];
    return ggml_view_4d(graph, by_distance, time, time, by_distance->ne[2], by_distance->ne[3],
                        by_distance->nb[1] - sizeof(float), by_distance->nb[2], by_distance->nb[3],
                        (time - 1) * sizeof(float));
}

}  // namespace

RelativePositions::RelativePositions(const Scope& scope) : num_heads(scope.size("num_heads")) {
    input_dim = output_dim = scope.size("model_dim");
    scope.require(input_dim % num_heads == 0, "num_heads must divide model_dim");
}

ggml_tensor* RelativePositions::scores(Graph& graph, ggml_tensor* queries,
                                       ggml_tensor* keys) const {
    const int64_t head_dim = queries->ne[0], time = queries->ne[1];
    const DistanceKeys table = distance_keys(graph, time);
    std::vector<int32_t> rows;
    for (int64_t distance = 1 - time; distance < time; ++distance) {
        rows.push_back(std::clamp<int64_t>(table.zero_row + distance, 0, table.keys->ne[1] - 1));
    }
    ggml_tensor* r = ggml_get_rows(graph, table.keys, graph.indices(rows));
    // [head_dim, distances, heads or 1]
    r = ggml_permute(graph, ggml_reshape_3d(graph, r, head_dim, r->ne[0] / head_dim, r->ne[1]), 0,
                     2, 1, 3);
    const auto biased = [&](ggml_tensor* bias) {
        return bias ? ggml_add(graph, queries, ggml_reshape_3d(graph, bias, head_dim, 1, num_heads))
                    : queries;
    };
    return ggml_add(graph, ggml_mul_mat(graph, keys, biased(table.content_bias)),
                    by_key(graph, ggml_mul_mat(graph, r, biased(table.distance_bias))));
}

RelativePositionalEncoding::RelativePositionalEncoding(const Scope& scope)
    : max_seq_len_(scope.size("max_seq_len")) {
    output_dim = scope.size("encoding_dim");
    table_ = scope.weights().matrix("speech_encoder.pos_enc", {2 * max_seq_len_ - 1, output_dim});
}

ggml_tensor* RelativePositionalEncoding::forward(Graph& graph, int64_t time) const {
    if (time > max_seq_len_) {
        bad_input("the sequence has ", time, " positions, but the model has at most ",
                  max_seq_len_);
    }
    return graph.shared({"relative", {time}, {}}, [&] {
        return table_->rows(graph, graph.range(max_seq_len_ - time, 2 * time - 1));
    });
}

Seqs RelativePositionalEncoding::run(Graph& graph, const Call& call) const {
    return {forward(graph, call.x.time()), {}};
}

TransformerXlPositions::TransformerXlPositions(const Scope& scope)
    : RelativePositions(scope),
      pos_encoding_(scope.child<RelativePositionalEncoding>("pos_encoding", input_dim)),
      r_proj_(scope.child<Linear>("r_proj", input_dim)),
      u_bias_(scope.vector("u_bias", {num_heads, input_dim / num_heads})),
      v_bias_(scope.vector("v_bias", {num_heads, input_dim / num_heads})) {}

DistanceKeys TransformerXlPositions::distance_keys(Graph& graph, int64_t time) const {
    return {r_proj_.forward(graph, pos_encoding_.forward(graph, time)), time - 1, u_bias_, v_bias_};
}

RelativeKeyEmbedding::RelativeKeyEmbedding(const Scope& scope)
    : num_embeddings(scope.size("num_embeddings")) {
    output_dim = scope.size("embedding_dim");
    weight = scope.matrix("weight", {num_embeddings, output_dim});
}

ShawPositions::ShawPositions(const Scope& scope)
    : RelativePositions(scope),
      rel_k_embed_(scope.child<RelativeKeyEmbedding>("rel_k_embed", input_dim / num_heads)),
      max_left_(scope.integer("max_left_rel_pos")),
      max_right_(scope.integer("max_right_rel_pos")) {
    scope.require(rel_k_embed_.num_embeddings == max_left_ + 1 + max_right_,
                  "rel_k_embed must have one row for each distance");
}

DistanceKeys ShawPositions::distance_keys(Graph& graph, int64_t) const {
    ggml_tensor* keys =
        rel_k_embed_.weight->rows(graph, graph.range(0, rel_k_embed_.num_embeddings));
    return {keys, max_left_, nullptr, nullptr};
}

}  // namespace unity
