#include "layers/embedding.h"

namespace unity {

Embedding::Embedding(const Scope& scope) : num_embeddings_(scope.size("num_embeddings")) {
    output_dim = scope.size("embedding_dim");
    weight_ = scope.matrix("weight", {num_embeddings_, output_dim});
    const Scope frontend = scope.at(parent_of(scope.name()));
    if (scope.file().has_scaled_embeddings && frontend.find("scale")) {
        stored_scale_ = frontend.positive_real("scale");
    }
}

ggml_tensor* Embedding::forward(Graph& graph, const Seqs& tokens, float scale) const {
    ggml_tensor* rows = weight_->rows(graph, tokens.values);
    if (scale != stored_scale_) rows = ggml_scale(graph, rows, scale / stored_scale_);
    return ggml_reshape_3d(graph, rows, output_dim, tokens.time(), tokens.batch());
}

void Embedding::check_ids(const int32_t* ids, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
        if (ids[i] < 0 || ids[i] >= num_embeddings_) {
            bad_input("a token id must be from 0 to ", num_embeddings_ - 1, ", not ", ids[i]);
        }
    }
}

Seqs Embedding::run(Graph& graph, const Call& call) const {
    check_ids(static_cast<const int32_t*>(call.data), ggml_nelements(call.x.values));
    return call.x.with(forward(graph, call.x, 1));
}

PositionEncoder::PositionEncoder(const Scope& scope) : max_seq_len_(scope.size("max_seq_len")) {
    input_dim = output_dim = scope.size("encoding_dim");
    // A computed table has the layer's own name, as in Meta's files.
    const bool is_learned = *scope.find("kind") == Value(std::string("LearnedPositionEncoder"));
    const std::string name =
        is_learned || scope.name().empty() ? join(scope.name(), "weight") : scope.name();
    table_ = scope.weights().matrix(name, {max_seq_len_, input_dim});
}

ggml_tensor* PositionEncoder::forward(Graph& graph, ggml_tensor* x) const {
    const int64_t end = graph.first_step() + x->ne[1];
    if (end > max_seq_len_) {
        bad_input("the sequence has ", end, " positions, but the model has at most ", max_seq_len_);
    }
    return ggml_add(graph, x, table_->rows(graph, graph.range(graph.first_step(), x->ne[1])));
}

EmbeddingFrontend::EmbeddingFrontend(const Scope& scope)
    : embed(scope.child<Embedding>("embed", scope.size("model_dim"))),
      pos_encoder_(scope.optional<PositionEncoder>("pos_encoder", embed.output_dim)),
      layer_norm_(scope.optional<LayerNorm>("layer_norm", embed.output_dim)),
      scale_(scope.positive_real("scale")) {
    output_dim = embed.output_dim;
    if (pos_encoder_) max_seq_len = pos_encoder_->max_seq_len();
}

Seqs EmbeddingFrontend::forward(Graph& graph, const Seqs& tokens) const {
    ggml_tensor* x = embed.forward(graph, tokens, scale_);
    if (pos_encoder_) x = pos_encoder_->forward(graph, x);
    return tokens.with(layer_norm_ ? layer_norm_->forward(graph, x) : x);
}

Seqs EmbeddingFrontend::run(Graph& graph, const Call& call) const {
    embed.check_ids(static_cast<const int32_t*>(call.data), ggml_nelements(call.x.values));
    return forward(graph, call.x);
}

}  // namespace unity
