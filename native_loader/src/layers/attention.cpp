#include "layers/attention.h"

#include <cmath>

namespace unity {
namespace {

// This many scores take 4 GiB, and three times that with relative positions.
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

float read_scale(const Scope& scope, int64_t head_dim) {
    if (scope.find("scale")) return scope.positive_real("scale");
    return 1 / std::sqrt(static_cast<float>(head_dim));
}

}  // namespace

MultiheadAttention::MultiheadAttention(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      num_heads_(scope.size("num_heads")),
      visibility_(read_visibility(scope)),
      q_proj_(scope.child<Linear>("q_proj", model_dim_, any_dim)),
      inner_dim_(q_proj_.output_dim),
      scale_(read_scale(scope, inner_dim_ / num_heads_)),
      k_proj_(scope.child<Linear>("k_proj", model_dim_, inner_dim_)),
      v_proj_(scope.child<Linear>("v_proj", model_dim_, inner_dim_)),
      positions_(scope.optional<RelativePositions>("sdpa", inner_dim_)),
      position_bias_(scope.optional<RelativePositionBias>("position_bias", any_dim)),
      output_proj_(scope.child<Linear>("output_proj", inner_dim_, model_dim_)) {
    input_dim = output_dim = model_dim_;
    scope.require(inner_dim_ % num_heads_ == 0,
                  inner_dim_ == model_dim_ ? "num_heads must divide model_dim"
                                           : "num_heads must divide the output_dim of q_proj");
    scope.require(!position_bias_ || position_bias_->num_heads == num_heads_,
                  "position_bias must have the same num_heads");
    scope.require(!positions_ || positions_->num_heads == num_heads_,
                  "sdpa must have the same num_heads");
}

Queries MultiheadAttention::queries(Ops& ops, const Seqs& x, int64_t num_keys, bool is_self) const {
    check_size(x.time(), num_keys, num_heads_ * x.batch());
    // Which keys come before a query means nothing if they are of a sequence of another length.
    const Visibility visibility = is_self || num_keys == x.time() ? visibility_ : Visibility();
    Queries result{q_proj_.forward(ops, x.values), num_heads_, visibility, scale_, {}, {}};
    if (position_bias_) result.bias = position_bias_->bias(x.time(), num_keys);
    if (positions_) {
        if (num_keys != x.time()) bad_input("relative positions need as many keys as queries");
        result.distances = positions_->distance_keys(ops, x.time());
    }
    return result;
}

KeysAndValues MultiheadAttention::keys_and_values(Ops& ops, const Seqs& source) const {
    return {source.with(k_proj_.forward(ops, source.values)), v_proj_.forward(ops, source.values)};
}

CachedRows MultiheadAttention::update_cache(Ops& ops, const Seqs& x, const Seqs* memory) const {
    if (positions_ || visibility_.chunk_size) {
        bad_input("relative positions and chunks need the whole sequence, and take no state");
    }
    State& state = *ops.state;
    KeyValueCache& cache = state.cache(this);
    if (memory && state.batch_size() == 0) {
        const std::vector<int32_t> sizes(memory->batch(), memory->time());
        state.add_sequences(sizes, memory->lens.empty() ? sizes : memory->lens);
    }
    const State::Step& step = memory ? state.source_step() : state.self_step(x.batch(), x.time());
    if (!step.written.empty()) {
        ops.remember(cache, step.written, keys_and_values(ops, memory ? *memory : x));
    }
    return {step.read, &cache, !memory};
}

Tensor* MultiheadAttention::forward(Ops& ops, const Seqs& x, const Seqs* memory) const {
    if (ops.state) {
        const CachedRows cached = update_cache(ops, x, memory);
        Queries asked = queries(ops, x, cached.length(), !memory);
        if (cached.grows && position_bias_) {
            for (const int32_t length : cached.lens) {
                asked.bias.skipped.push_back(cached.length() - length);
            }
        }
        return output_proj_.forward(ops, ops.attend_cached(asked, cached));
    }
    const Seqs& source = memory ? *memory : x;
    const Queries asked = queries(ops, x, source.time(), !memory);
    return output_proj_.forward(ops, ops.attend(asked, keys_and_values(ops, source)));
}

std::vector<std::string> MultiheadAttention::extra_outputs() const {
    return {"attn_weights", "keys", "values"};
}

Seqs MultiheadAttention::run(Ops& ops, const Call& call) const {
    if (call.output.empty()) return call.x.with(forward(ops, call.x, call.memory));
    const auto [keys, values] = ops.state
                                    ? ops.recall(update_cache(ops, call.x, call.memory))
                                    : keys_and_values(ops, call.memory ? *call.memory : call.x);
    const Queries asked = queries(ops, call.x, keys.time(), !call.memory);
    if (call.output == "attn_weights") return {ops.attention_weights(asked, keys), {}};
    return {ops.split_heads(call.output == "keys" ? keys.values : values, num_heads_), {}};
}

Seqs CausalMask::run(Ops& ops, const Call& call) const {
    const int64_t time = call.x.time();
    check_size(time, time, 1);
    return {ops.attention_mask(time, time, {true}, {static_cast<int32_t>(time)}), {}};
}

}  // namespace unity
