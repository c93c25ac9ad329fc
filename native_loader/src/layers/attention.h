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
        const bool is_plain =
            !position_bias_ && !positions_ && !visibility_.causal && !visibility_.chunk_size;
        scope.require(is_plain || !has_long_memory_, "long_memory needs plain attention");
    }

    // Attends to `memory`, or to `x` itself if that is null. If `ops` has a state, keys and
    // values are cached in it, and `memory` is read on the first step only.
    Tensor* forward(Ops& ops, const Seqs& x, const Seqs* memory) const override {
        if (ops.state && memory && has_long_memory_) return attend_to_sources(ops, x, *memory);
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
        if (ops.state && has_long_memory_)
            bad_input("this layer's ", call.output, " take no state");
        const KeysAndValues seen = ops.state
                                       ? ops.recall(update_cache(ops, call.x, call.memory))
                                       : keys_and_values(ops, call.memory ? *call.memory : call.x);
        const Queries asked = queries(ops, call.x, seen.keys.time(), !call.memory);
        if (call.output == "attn_weights") return {ops.attention_weights(asked, seen.keys), {}};
        Tensor* wanted = call.output == "keys" ? seen.keys.values : seen.values;
        return {ops.split_heads(wanted, num_heads_), {}};
    }

    // Returns the weights of some heads, as `[keys, queries]`, for queries that were watched.
    std::vector<Tensor*> weights_of_heads(Ops& ops, Tensor* watched, const Seqs& memory,
                                          const std::vector<int64_t>& heads) const {
        const int64_t head_dim = inner_dim_ / num_heads_;
        Tensor* keys = k_proj_.forward(ops, memory.values);
        std::vector<Tensor*> weights;
        for (const int64_t head : heads) {
            const auto own = [&](Tensor* x) {
                return ops.some_features(x, head * head_dim, head_dim);
            };
            weights.push_back(ops.attention_weights({own(watched), 1, {}, scale_, {}, {}},
                                                    memory.with(own(keys))));
        }
        return weights;
    }

    int64_t num_heads() const { return num_heads_; }
    int64_t inner_dim() const { return inner_dim_; }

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
        if (ops.watched_queries.count(this)) ops.watched_queries[this] = result.values;
        result.may_round = has_long_memory_ && is_quantized();
        if (position_bias_) result.bias = position_bias_->bias(x.time(), num_keys);
        if (positions_) {
            if (num_keys != x.time()) bad_input("relative positions need as many keys as queries");
            result.distances = positions_->distance_keys(ops, x.time());
        }
        return result;
    }

    KeysAndValues keys_and_values(Ops& ops, const Seqs& x) const {
        return {x.with(k_proj_.forward(ops, x.values)), v_proj_.forward(ops, x.values),
                is_quantized()};
    }

    // Quantized weights round their inputs to 8 bits, which hides the rounding of keys and values.
    bool is_quantized() const { return ggml_is_quantized(k_proj_.weight->type); }

    // A state that has no sequences yet gets one for each of `memory`.
    static void start_sequences(State& state, const Seqs& memory) {
        if (state.batch_size()) return;
        for (int64_t b = 0; b < memory.batch(); ++b) {
            const int32_t len = memory.lens.empty() ? memory.time() : memory.lens[b];
            state.add_sequence(state.add_source(memory.time(), len));
        }
    }

    Tensor* attend_to_sources(Ops& ops, const Seqs& x, const Seqs& memory) const {
        start_sequences(*ops.state, memory);
        std::optional<KeysAndValues> added;
        if (!ops.state->new_sources().empty()) added = keys_and_values(ops, memory);
        const Queries asked = queries(ops, x, ops.state->source_of(0).rows.size(), false);
        return output_proj_.forward(ops,
                                    ops.attend_to_sources(asked, this, added ? &*added : nullptr));
    }

    // Appends this step's keys and values, and returns the rows that each sequence attends to.
    CachedRows update_cache(Ops& ops, const Seqs& x, const Seqs* memory) const {
        if (positions_ || visibility_.chunk_size) {
            bad_input("relative positions and chunks need the whole sequence, and take no state");
        }
        State& state = *ops.state;
        KeyValueCache& cache = state.cache(this);
        if (memory) start_sequences(state, *memory);
        const State::Step& step =
            memory ? state.source_step() : state.self_step(x.batch(), x.time());
        if (!step.written.empty()) {
            ops.remember(cache, step.written, keys_and_values(ops, memory ? *memory : x));
        }
        return {step.read, &cache, !memory};
    }

    Visibility visibility_ = read_visibility();
    // Whether it has so many keys that it pays to round them, and to keep each source's apart.
    bool has_long_memory_ = scope_.flag("long_memory", false);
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
