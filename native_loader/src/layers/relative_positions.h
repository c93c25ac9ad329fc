// Attention scores that depend on the distance between a query and a key.
#pragma once

#include <algorithm>
#include <cmath>

#include "layers/basic.h"

namespace unity {

// A part of another layer, which has no input of its own.
class Component : public Layer {
  public:
    using Layer::Layer;

    Seqs run(Ops&, const Call&) const final {
        bad_input("it runs only as a part of its attention layer");
    }
};

class RelativePositions : public Component {
  public:
    explicit RelativePositions(const Scope& scope) : Component(scope, "model_dim") {
        scope.require(input_dim % num_heads == 0, "num_heads must divide model_dim");
    }

    virtual DistanceKeys distance_keys(Ops& ops, int64_t time) const = 0;

    const int64_t num_heads = scope_.size("num_heads");
};

// The rows of a sinusoidal table for the distances within a sequence.
class RelativePositionalEncoding : public Layer {
  public:
    explicit RelativePositionalEncoding(const Scope& scope)
        : Layer(scope, nullptr, "encoding_dim") {}

    // Returns `[dim, 2 * time - 1]`. The rows run from the key farthest before its query to the key
    // farthest after it.
    Tensor* forward(Ops& ops, int64_t time) const {
        check_num_positions(time, max_seq_len_);
        return ops.graph.shared({"relative", {time}, {}}, [&] {
            return ops.look_up(*table_, ops.graph.range(max_seq_len_ - time, 2 * time - 1));
        });
    }

    Seqs run(Ops& ops, const Call& call) const override {
        return {forward(ops, call.x.time()), {}};
    }
    int output_rank(const Call&) const override { return 2; }

  private:
    int64_t max_seq_len_ = scope_.size("max_seq_len");
    const Matrix* table_ =
        scope_.weights().matrix("speech_encoder.pos_enc", {2 * max_seq_len_ - 1, output_dim});
};

class TransformerXlPositions : public RelativePositions {
  public:
    using RelativePositions::RelativePositions;

    DistanceKeys distance_keys(Ops& ops, int64_t time) const override {
        return {r_proj_.forward(ops, pos_encoding_.forward(ops, time)), time - 1, u_bias_, v_bias_};
    }

  private:
    const RelativePositionalEncoding& pos_encoding_ =
        child<RelativePositionalEncoding>("pos_encoding");
    const Linear& r_proj_ = child<Linear>("r_proj");
    Tensor* u_bias_ = scope_.vector("u_bias", {num_heads, input_dim / num_heads});
    Tensor* v_bias_ = scope_.vector("v_bias", {num_heads, input_dim / num_heads});
};

class RelativeKeyEmbedding : public Component {
  public:
    explicit RelativeKeyEmbedding(const Scope& scope)
        : Component(scope, nullptr, "embedding_dim") {}

    const int64_t num_embeddings = scope_.size("num_embeddings");
    const Matrix* weight = scope_.matrix("weight", {num_embeddings, output_dim});
};

// One learned key for each distance, clipped on both sides.
class ShawPositions : public RelativePositions {
  public:
    explicit ShawPositions(const Scope& scope) : RelativePositions(scope) {
        const int64_t num_distances = max_left_ + 1 + scope.integer("max_right_rel_pos");
        scope.require(rel_k_embed_.num_embeddings == num_distances,
                      "rel_k_embed must have one row for each distance");
    }

    DistanceKeys distance_keys(Ops& ops, int64_t) const override {
        Tensor* rows = ops.graph.range(0, rel_k_embed_.num_embeddings);
        return {ops.look_up(*rel_k_embed_.weight, rows), max_left_, nullptr, nullptr};
    }

  private:
    const RelativeKeyEmbedding& rel_k_embed_ =
        child<RelativeKeyEmbedding>("rel_k_embed", input_dim / num_heads);
    int64_t max_left_ = scope_.integer("max_left_rel_pos");
};

// T5's relative positions: one learned score for each head and each bucket of distances. Near
// distances have a bucket each, and those up to `max_distance` share buckets that grow
// geometrically.
class RelativePositionBias : public Component {
  public:
    explicit RelativePositionBias(const Scope& scope) : Component(scope) {
        scope.require(buckets_per_side_ >= 2 && max_distance_ > buckets_per_side_ / 2,
                      "num_buckets does not fit max_distance");
        for (int64_t distance = -max_listed_distance; distance <= max_listed_distance; ++distance) {
            buckets_.push_back(bucket_of(distance));
        }
    }

    // Returns the bucket for each distance. The last query has the position of the last key.
    DistanceBias bias(int64_t num_queries, int64_t num_keys) const {
        DistanceBias result{table_, {}};
        for (int64_t distance = 1 - num_keys; distance < num_queries; ++distance) {
            const bool is_listed = std::abs(distance) <= max_listed_distance;
            result.rows.push_back(is_listed ? buckets_[distance + max_listed_distance]
                                            : bucket_of(distance));
        }
        return result;
    }

    const int64_t num_heads = scope_.size("num_heads");

  private:
    static constexpr int64_t max_listed_distance = 512;

    // Returns the bucket of a distance, which is positive for a key after its query.
    int32_t bucket_of(int64_t distance) const {
        if (distance > 0 && !is_bidirectional_) return 0;
        const int64_t first = distance > 0 ? buckets_per_side_ : 0;
        const int64_t size = std::abs(distance), num_exact = buckets_per_side_ / 2;
        if (size < num_exact) return first + size;
        // Each step is rounded as in transformers, because the rounding decides the bucket of a
        // distance that is on the edge of two.
        const float growth = std::log(double{static_cast<float>(size) / num_exact});
        const float most_growth = std::log(static_cast<double>(max_distance_) / num_exact);
        const int64_t step =
            growth / most_growth * static_cast<float>(buckets_per_side_ - num_exact);
        return first + std::min(num_exact + step, buckets_per_side_ - 1);
    }

    bool is_bidirectional_ = scope_.flag("bidirectional");
    int64_t max_distance_ = scope_.size("max_distance");
    int64_t buckets_per_side_ = scope_.size("num_buckets") / (is_bidirectional_ ? 2 : 1);
    const Matrix* table_ = scope_.matrix("weight", {scope_.size("num_buckets"), num_heads});
    std::vector<int32_t> buckets_;  // The buckets of the nearer distances, which every step needs.
};

}  // namespace unity
