// Attention scores that depend on the distance between a query and a key.
#pragma once

#include "layers/basic.h"

namespace unity {

// A part of another layer, which has no input of its own.
class Component : public Layer {
  public:
    Seqs run(Graph&, const Call&) const final {
        bad_input("it runs only as a part of its attention layer");
    }
};

// A key for each distance from a query to a key. Distances beyond the table use its nearest row.
struct DistanceKeys {
    ggml_tensor* keys;  // `[model_dim, distances]`, or `[head_dim, distances]` if heads share them.
    int64_t zero_row;
    // If not null, added to a query for its products with ordinary keys and with these.
    ggml_tensor* content_bias;
    ggml_tensor* distance_bias;
};

class RelativePositions : public Component {
  public:
    virtual DistanceKeys distance_keys(Graph& graph, int64_t time) const = 0;

    // Queries and keys are `[head_dim, time, heads, batch]`. Returns unscaled scores,
    // `[keys, queries, heads, batch]`.
    ggml_tensor* scores(Graph& graph, ggml_tensor* queries, ggml_tensor* keys) const;

    int64_t num_heads;

  protected:
    explicit RelativePositions(const Scope& scope);
};

// The rows of a sinusoidal table for the distances within a sequence.
class RelativePositionalEncoding : public Layer {
  public:
    explicit RelativePositionalEncoding(const Scope& scope);

    // `[dim, 2 * time - 1]`, from the key farthest before its query to the one farthest after.
    ggml_tensor* forward(Graph& graph, int64_t time) const;

    Seqs run(Graph& graph, const Call& call) const override;
    int output_rank(const Call&) const override { return 2; }

  private:
    int64_t max_seq_len_;
    const Matrix* table_;
};

class TransformerXlPositions : public RelativePositions {
  public:
    explicit TransformerXlPositions(const Scope& scope);
    DistanceKeys distance_keys(Graph& graph, int64_t time) const override;

  private:
    const RelativePositionalEncoding& pos_encoding_;
    const Linear& r_proj_;
    ggml_tensor* u_bias_;
    ggml_tensor* v_bias_;
};

class RelativeKeyEmbedding : public Component {
  public:
    explicit RelativeKeyEmbedding(const Scope& scope);

    int64_t num_embeddings;
    const Matrix* weight;
};

// One learned key for each distance, clipped on both sides.
class ShawPositions : public RelativePositions {
  public:
    explicit ShawPositions(const Scope& scope);
    DistanceKeys distance_keys(Graph& graph, int64_t time) const override;

  private:
    const RelativeKeyEmbedding& rel_k_embed_;
    int64_t max_left_;
    int64_t max_right_;
};

}  // namespace unity
