#include "layers/embedding.h"

#include <algorithm>

namespace unity {

Embedding::Embedding(const Scope& scope) : num_embeddings_(scope.size("num_embeddings")) {
    output_dim = scope.size("embedding_dim");
    weight_ = scope.matrix("weight", {num_embeddings_, output_dim});
    const Scope frontend = scope.at(parent_of(scope.name()));
    const bool is_its_table = scope.name() == join(frontend.name(), "embed");
    if (scope.file().has_scaled_embeddings && is_its_table && frontend.find("scale")) {
        stored_scale_ = frontend.positive_real("scale");
    }
}

Tensor* Embedding::forward(Ops& ops, const Seqs& tokens, float scale) const {
    Tensor* rows = ops.look_up(*weight_, tokens.values);
    return scale == stored_scale_ ? rows : ops.scale(rows, scale / stored_scale_);
}

void Embedding::check_ids(const int32_t* ids, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
        if (ids[i] < 0 || ids[i] >= num_embeddings_) {
            bad_input("a token id must be from 0 to ", num_embeddings_ - 1, ", not ", ids[i]);
        }
    }
}

Seqs Embedding::run(Ops& ops, const Call& call) const {
    check_ids(static_cast<const int32_t*>(call.data), call.x.time() * call.x.batch());
    return call.x.with(forward(ops, call.x, 1));
}

PositionEncoder::PositionEncoder(const Scope& scope) : max_seq_len_(scope.size("max_seq_len")) {
    input_dim = output_dim = scope.size("encoding_dim");
    // A computed table has the layer's own name, as in Meta's files.
    const bool is_learned = *scope.find("kind") == Value(std::string("LearnedPositionEncoder"));
    const std::string name =
        is_learned || scope.name().empty() ? join(scope.name(), "weight") : scope.name();
    table_ = scope.weights().matrix(name, {max_seq_len_, input_dim});
}

Tensor* PositionEncoder::forward(Ops& ops, Tensor* x) const {
    return ops.add(x, rows(ops, x));
}

Tensor* PositionEncoder::rows(Ops& ops, const Tensor* x) const {
    const std::vector<int32_t> positions = ops.positions_of(x);
    const int64_t end = *std::max_element(positions.begin(), positions.end()) + 1;
    if (end > max_seq_len_) {
        bad_input("the sequence has ", end, " positions, but the model has at most ", max_seq_len_);
    }
    const int64_t time = x->ne[1], batch = positions.size() / time;
    return ops.look_up(*table_, ops.graph.input(GGML_TYPE_I32, positions.data(), 1, time, batch));
}

EmbeddingFrontend::EmbeddingFrontend(const Scope& scope)
    : embed(scope.child<Embedding>("embed", scope.size("model_dim"))),
      pos_encoder_(scope.optional<PositionEncoder>("pos_encoder", embed.output_dim)),
      layer_norm_(scope.optional<LayerNorm>("layer_norm", embed.output_dim)),
      scale_(scope.positive_real("scale")) {
    output_dim = embed.output_dim;
    if (pos_encoder_) max_seq_len = pos_encoder_->max_seq_len();
}

Seqs EmbeddingFrontend::forward(Ops& ops, const Seqs& tokens) const {
    Tensor* x = embed.forward(ops, tokens, scale_);
    if (pos_encoder_) x = pos_encoder_->forward(ops, x);
    return tokens.with(layer_norm_ ? layer_norm_->forward(ops, x) : x);
}

Seqs EmbeddingFrontend::run(Ops& ops, const Call& call) const {
    embed.check_ids(static_cast<const int32_t*>(call.data), call.x.time() * call.x.batch());
    return forward(ops, call.x);
}

}  // namespace unity
