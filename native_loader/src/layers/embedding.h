// From token ids to the input of a stack.
#pragma once

#include "layers/basic.h"

namespace unity {

class Embedding : public Layer {
  public:
    explicit Embedding(const Scope& scope);

    // Returns the tokens' rows as `[dim, time, batch]`, multiplied by `scale`.
    Tensor* forward(Ops& ops, const Seqs& tokens, float scale) const;
    void check_ids(const int32_t* ids, int64_t count) const;
    int64_t num_embeddings() const { return num_embeddings_; }

    Seqs run(Ops& ops, const Call& call) const override;
    Input input() const override { return Input::tokens; }

  private:
    int64_t num_embeddings_;
    const Matrix* weight_;
    float stored_scale_ = 1;
};

// Adds a row of a table to each position.
class PositionEncoder : public Pointwise {
  public:
    explicit PositionEncoder(const Scope& scope);
    Tensor* forward(Ops& ops, Tensor* x) const override;
    // Returns the rows of the table that `forward` adds to `x`.
    Tensor* rows(Ops& ops, const Tensor* x) const;
    int64_t max_seq_len() const { return max_seq_len_; }

  private:
    int64_t max_seq_len_;
    const Matrix* table_;
};

class EmbeddingFrontend : public Layer {
  public:
    explicit EmbeddingFrontend(const Scope& scope);

    // The ids must be valid.
    Seqs forward(Ops& ops, const Seqs& tokens) const;

    Seqs run(Ops& ops, const Call& call) const override;
    Input input() const override { return Input::tokens; }

    const Embedding& embed;
    int64_t max_seq_len = INT32_MAX;

  private:
    const PositionEncoder* pos_encoder_;
    const LayerNorm* layer_norm_;
    float scale_;
};

}  // namespace unity
