// From token ids to the input of a stack.
#pragma once

#include <algorithm>

#include "layers/basic.h"

namespace unity {

class Embedding : public Layer {
  public:
    explicit Embedding(const Scope& scope) : Layer(scope, nullptr, "embedding_dim") {
        const Scope frontend = scope.at(parent_of(scope.name()));
        const bool is_its_table = scope.name() == join(frontend.name(), "embed");
        if (scope.file().has_scaled_embeddings && is_its_table && frontend.find("scale")) {
            stored_scale_ = frontend.positive_real("scale");
        }
    }

    // Returns the tokens' rows as `[dim, time, batch]`, multiplied by `scale`.
    Tensor* forward(Ops& ops, const Seqs& tokens, float scale) const {
        Tensor* rows = ops.look_up(*weight_, tokens.values);
        return scale == stored_scale_ ? rows : ops.scale(rows, scale / stored_scale_);
    }

    void check_ids(const int32_t* ids, int64_t count) const {
        for (int64_t i = 0; i < count; ++i) {
            check_range<int64_t>("a token id", ids[i], 0, num_embeddings - 1);
        }
    }

    Seqs run(Ops& ops, const Call& call) const override {
        check_ids(static_cast<const int32_t*>(call.data), call.x.time() * call.x.batch());
        return call.x.with(forward(ops, call.x, 1));
    }

    Input input() const override { return Input::tokens; }

    const int64_t num_embeddings = scope_.size("num_embeddings");

  private:
    const Matrix* weight_ = scope_.matrix("weight", {num_embeddings, output_dim});
    float stored_scale_ = 1;
};

// Adds a row of a table to each position.
class PositionEncoder : public Pointwise {
  public:
    explicit PositionEncoder(const Scope& scope) : Pointwise(scope, "encoding_dim") {
        // A computed table has the layer's own name, as in Meta's files.
        const bool is_learned = *scope.find("kind") == Value(std::string("LearnedPositionEncoder"));
        const std::string name =
            is_learned || scope.name().empty() ? join(scope.name(), "weight") : scope.name();
        table_ = scope.weights().matrix(name, {max_seq_len, input_dim});
    }

    Tensor* forward(Ops& ops, Tensor* x) const override { return ops.add(x, rows(ops, x)); }

    // Returns the rows of the table that `forward` adds to `x`.
    Tensor* rows(Ops& ops, const Tensor* x) const {
        const std::vector<int32_t> positions = ops.positions_of(x);
        check_num_positions(*std::max_element(positions.begin(), positions.end()) + 1, max_seq_len);
        const int64_t time = x->ne[1], batch = positions.size() / time;
        return ops.look_up(*table_,
                           ops.graph.input(GGML_TYPE_I32, positions.data(), 1, time, batch));
    }

    const int64_t max_seq_len = scope_.size("max_seq_len");

  private:
    const Matrix* table_;
};

class EmbeddingFrontend : public Layer {
  public:
    explicit EmbeddingFrontend(const Scope& scope) : Layer(scope, nullptr, "model_dim") {}

    // The ids must be valid.
    Seqs forward(Ops& ops, const Seqs& tokens) const {
        Tensor* x = embed.forward(ops, tokens, scale_);
        if (pos_encoder_) x = pos_encoder_->forward(ops, x);
        return tokens.with(layer_norm_ ? layer_norm_->forward(ops, x) : x);
    }

    int64_t max_seq_len() const { return pos_encoder_ ? pos_encoder_->max_seq_len : INT32_MAX; }

    Seqs run(Ops& ops, const Call& call) const override {
        embed.check_ids(static_cast<const int32_t*>(call.data), call.x.time() * call.x.batch());
        return forward(ops, call.x);
    }

    Input input() const override { return Input::tokens; }

    const Embedding& embed = child<Embedding>("embed");

  private:
    const PositionEncoder* pos_encoder_ = optional<PositionEncoder>("pos_encoder");
    const LayerNorm* layer_norm_ = optional<LayerNorm>("layer_norm");
    float scale_ = scope_.positive_real("scale");
};

}  // namespace unity
