#pragma once

#include <cmath>

#include "layers/relative_positions.h"

namespace unity {

inline void check_num_scores(int64_t num_queries, int64_t num_keys, int64_t num_matrices) {
    // This many scores take 4 GiB, and three times that with relative positions.
    constexpr double max_scores = 1 << 30;
    if (static_cast<double>(num_queries) * num_keys * num_matrices > max_scores) {
        bad_input("attention from ", num_queries, " to ", num_keys,
                  " positions needs over 2^30 scores; use shorter sequences or a smaller batch");
    }
}

class MultiheadAttention : public Attention {
  public:
    explicit MultiheadAttention(const Scope& scope) : Attention(scope) {
        scope.require(inner_dim_ % num_heads_ == 0,
                      inner_dim_ == input_dim ? "num_heads must divide model_dim"
                                              : "num_heads must divide the output_dim of q_proj");
        scope.require(!position_bias_ || position_bias_->num_heads == num_heads_,
                      "position_bias must have the same num_heads");
        scope.require(!positions_ || positions_->num_heads == num_heads_,
                      "sdpa must have the same num_heads");
    }

    // Attends to `memory`, or to `x` itself if that is null. If `ops` has a state, keys and
    // values are cached in it, and `memory` is read on the first step only.
    Tensor* forward(Ops& ops, const Seqs& x, const Seqs* memory) const override {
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

    Seqs run(Ops& ops, const Call& call) const override {
        if (call.output.empty()) return Attention::run(ops, call);
        const auto [keys, values] = ops.state
                                        ? ops.recall(update_cache(ops, call.x, call.memory))
                                        : keys_and_values(ops, call.memory ? *call.memory : call.x);
        const Queries asked = queries(ops, call.x, keys.time(), !call.memory);
        if (call.output == "attn_weights") return {ops.attention_weights(asked, keys), {}};
        return {ops.split_heads(call.output == "keys" ? keys.values : values, num_heads_), {}};
    }

    Memory memory() const override { return Memory::optional; }
    int output_rank(const Call& call) const override { return call.output.empty() ? 3 : 4; }
    std::vector<std::string> extra_outputs() const override {
        return {"attn_weights", "keys", "values"};
    }

  private:
    Visibility read_visibility() const {
        if (!scope_.find("chunk_size")) return {scope_.flag("causal")};
        return {scope_.flag("causal"), scope_.size("chunk_size"),
                scope_.find("left_chunks") ? scope_.integer("left_chunks") : INT32_MAX};
    }

    Queries queries(Ops& ops, const Seqs& x, int64_t num_keys, bool is_self) const {
        check_num_scores(x.time(), num_keys, num_heads_ * x.batch());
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

    KeysAndValues keys_and_values(Ops& ops, const Seqs& x) const {
        return {x.with(k_proj_.forward(ops, x.values)), v_proj_.forward(ops, x.values)};
    }

    // Appends this step's keys and values, and returns the rows that each sequence attends to.
    CachedRows update_cache(Ops& ops, const Seqs& x, const Seqs* memory) const {
        if (positions_ || visibility_.chunk_size) {
            bad_input("relative positions and chunks need the whole sequence, and take no state");
        }
        State& state = *ops.state;
        KeyValueCache& cache = state.cache(this);
        if (memory && state.batch_size() == 0) {
            const std::vector<int32_t> sizes(memory->batch(), memory->time());
            state.add_sequences(sizes, memory->lens.empty() ? sizes : memory->lens);
        }
        const State::Step& step =
            memory ? state.source_step() : state.self_step(x.batch(), x.time());
        if (!step.written.empty()) {
            ops.remember(cache, step.written, keys_and_values(ops, memory ? *memory : x));
        }
        return {step.read, &cache, !memory};
    }

    Visibility visibility_ = read_visibility();
    const Linear& q_proj_ = child<Linear>("q_proj", input_dim, any_dim);
    int64_t inner_dim_ = q_proj_.output_dim;  // The width of all the heads together.
    float scale_ = scope_.find("scale")
                       ? scope_.positive_real("scale")
                       : 1 / std::sqrt(static_cast<float>(inner_dim_ / num_heads_));
    const Linear& k_proj_ = child<Linear>("k_proj", input_dim, inner_dim_);
    const Linear& v_proj_ = child<Linear>("v_proj", input_dim, inner_dim_);
    const RelativePositions* positions_ = optional<RelativePositions>("sdpa", inner_dim_);
    const RelativePositionBias* position_bias_ = optional<RelativePositionBias>("position_bias");
    const Linear& output_proj_ = child<Linear>("output_proj", inner_dim_, input_dim);
};

// The mask that causal attention adds to the scores of a sequence.
class CausalMask : public Layer {
  public:
    using Layer::Layer;

    Seqs run(Ops& ops, const Call& call) const override {
        const int64_t time = call.x.time();
        check_num_scores(time, time, 1);
        return {ops.attention_mask(time, time, {true}, {static_cast<int32_t>(time)}), {}};
    }

    int output_rank(const Call&) const override { return 2; }
};

}  // namespace unity
