#include "layers/relative_positions.h"

#include <algorithm>
#include <cmath>

namespace unity {
namespace {

constexpr int64_t max_listed_distance = 512;

}  // namespace

RelativePositions::RelativePositions(const Scope& scope) : num_heads(scope.size("num_heads")) {
    input_dim = output_dim = scope.size("model_dim");
    scope.require(input_dim % num_heads == 0, "num_heads must divide model_dim");
}

RelativePositionalEncoding::RelativePositionalEncoding(const Scope& scope)
    : max_seq_len_(scope.size("max_seq_len")) {
    output_dim = scope.size("encoding_dim");
    table_ = scope.weights().matrix("speech_encoder.pos_enc", {2 * max_seq_len_ - 1, output_dim});
}

Tensor* RelativePositionalEncoding::forward(Ops& ops, int64_t time) const {
    if (time > max_seq_len_) {
        bad_input("the sequence has ", time, " positions, but the model has at most ",
                  max_seq_len_);
    }
    return ops.graph.shared({"relative", {time}, {}}, [&] {
        return ops.look_up(*table_, ops.graph.range(max_seq_len_ - time, 2 * time - 1));
    });
}

Seqs RelativePositionalEncoding::run(Ops& ops, const Call& call) const {
    return {forward(ops, call.x.time()), {}};
}

TransformerXlPositions::TransformerXlPositions(const Scope& scope)
    : RelativePositions(scope),
      pos_encoding_(scope.child<RelativePositionalEncoding>("pos_encoding", input_dim)),
      r_proj_(scope.child<Linear>("r_proj", input_dim)),
      u_bias_(scope.vector("u_bias", {num_heads, input_dim / num_heads})),
      v_bias_(scope.vector("v_bias", {num_heads, input_dim / num_heads})) {}

DistanceKeys TransformerXlPositions::distance_keys(Ops& ops, int64_t time) const {
    return {r_proj_.forward(ops, pos_encoding_.forward(ops, time)), time - 1, u_bias_, v_bias_};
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

DistanceKeys ShawPositions::distance_keys(Ops& ops, int64_t) const {
    Tensor* keys =
        ops.look_up(*rel_k_embed_.weight, ops.graph.range(0, rel_k_embed_.num_embeddings));
    return {keys, max_left_, nullptr, nullptr};
}

RelativePositionBias::RelativePositionBias(const Scope& scope)
    : num_heads(scope.size("num_heads")),
      is_bidirectional_(scope.flag("bidirectional")),
      max_distance_(scope.size("max_distance")),
      buckets_per_side_(scope.size("num_buckets") / (is_bidirectional_ ? 2 : 1)),
      table_(scope.matrix("weight", {scope.size("num_buckets"), num_heads})) {
    scope.require(buckets_per_side_ >= 2 && max_distance_ > buckets_per_side_ / 2,
                  "num_buckets does not fit max_distance");
    for (int64_t distance = -max_listed_distance; distance <= max_listed_distance; ++distance) {
        buckets_.push_back(bucket_of(distance));
    }
}

// Returns the bucket of a distance, which is positive for a key after its query.
int32_t RelativePositionBias::bucket_of(int64_t distance) const {
    if (distance > 0 && !is_bidirectional_) return 0;
    const int64_t first = distance > 0 ? buckets_per_side_ : 0;
    const int64_t size = std::abs(distance), num_exact = buckets_per_side_ / 2;
    if (size < num_exact) return first + size;
    // Each step is rounded as in transformers, because the rounding decides the bucket of a
    // distance that is on the edge of two.
    const float growth = std::log(double{static_cast<float>(size) / num_exact});
    const float most_growth = std::log(static_cast<double>(max_distance_) / num_exact);
    const int64_t step = growth / most_growth * static_cast<float>(buckets_per_side_ - num_exact);
    return first + std::min(num_exact + step, buckets_per_side_ - 1);
}

DistanceBias RelativePositionBias::bias(int64_t num_queries, int64_t num_keys) const {
    DistanceBias result{table_, {}};
    for (int64_t distance = 1 - num_keys; distance < num_queries; ++distance) {
        const bool is_listed = std::abs(distance) <= max_listed_distance;
        result.rows.push_back(is_listed ? buckets_[distance + max_listed_distance]
                                        : bucket_of(distance));
    }
    return result;
}

}  // namespace unity
