// Attention scores that depend on the distance between a query and a key.
#pragma once

#include "layers/basic.h"

namespace unity {

// A part of another layer, which has no input of its own.
class Component : public Layer {
  public:
    Seqs run(Ops&, const Call&) const final {
        bad_input("it runs only as a part of its attention layer");
    }
};

class RelativePositions : public Component {
  public:
    virtual DistanceKeys distance_keys(Ops& ops, int64_t time) const = 0;

    int64_t num_heads;

  protected:
    explicit RelativePositions(const Scope& scope);
};

// The rows of a sinusoidal table for the distances within a sequence.
class RelativePositionalEncoding : public Layer {
  public:
    explicit RelativePositionalEncoding(const Scope& scope);

    // Returns `[dim, 2 * time - 1]`. The rows run from the key farthest before its query to the key
    // farthest after it.
    Tensor* forward(Ops& ops, int64_t time) const;

    Seqs run(Ops& ops, const Call& call) const override;
    int output_rank(const Call&) const override { return 2; }

  private:
    int64_t max_seq_len_;
    const Matrix* table_;
};

class TransformerXlPositions : public RelativePositions {
  public:
    explicit TransformerXlPositions(const Scope& scope);
    DistanceKeys distance_keys(Ops& ops, int64_t time) const override;

  private:
    const RelativePositionalEncoding& pos_encoding_;
    const Linear& r_proj_;
    Tensor* u_bias_;
    Tensor* v_bias_;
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
    DistanceKeys distance_keys(Ops& ops, int64_t time) const override;

  private:
    const RelativeKeyEmbedding& rel_k_embed_;
    int64_t max_left_;
    int64_t max_right_;
};

// T5's relative positions: one learned score for each head and each bucket of distances. Near
// distances have a bucket each, and those up to `max_distance` share buckets that grow
// geometrically.
class RelativePositionBias : public Component {
  public:
    explicit RelativePositionBias(const Scope& scope);

    // Returns the bucket for each distance. The last query has the position of the last key.
    DistanceBias bias(int64_t num_queries, int64_t num_keys) const;

    int64_t num_heads;

  private:
    int32_t bucket_of(int64_t distance) const;

    bool is_bidirectional_;
    int64_t max_distance_;
    int64_t buckets_per_side_;
    const Matrix* table_;
    std::vector<int32_t> buckets_;  // The buckets of the nearer distances, which every step needs.
};

}  // namespace unity
