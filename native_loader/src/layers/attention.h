#pragma once

#include "layers/basic.h"
#include "layers/relative_positions.h"

namespace unity {

class MultiheadAttention : public Attention {
  public:
    explicit MultiheadAttention(const Scope& scope);

    // Attends to `memory`, or to `x` itself if that is null. If `ops` has a state, keys and
    // values are cached in it, and `memory` is read on the first step only.
    Tensor* forward(Ops& ops, const Seqs& x, const Seqs* memory) const override;

    Seqs run(Ops& ops, const Call& call) const override;
    Memory memory() const override { return Memory::optional; }
    std::vector<std::string> extra_outputs() const override;
    int output_rank(const Call& call) const override { return call.output.empty() ? 3 : 4; }

  private:
    Queries queries(Ops& ops, const Seqs& x, int64_t num_keys, bool is_self) const;
    KeysAndValues keys_and_values(Ops& ops, const Seqs& source) const;
    // Appends this step's keys and values, and returns the rows that each sequence attends to.
    CachedRows update_cache(Ops& ops, const Seqs& x, const Seqs* memory) const;

    int64_t model_dim_;
    int64_t num_heads_;
    Visibility visibility_;
    const Linear& q_proj_;
    int64_t inner_dim_;  // The width of all the heads together.
    float scale_;
    const Linear& k_proj_;
    const Linear& v_proj_;
    const RelativePositions* positions_;
    const RelativePositionBias* position_bias_;
    const Linear& output_proj_;
};

// The mask that causal attention adds to the scores of a sequence.
class CausalMask : public Layer {
  public:
    Seqs run(Ops& ops, const Call& call) const override;
    int output_rank(const Call&) const override { return 2; }
};

}  // namespace unity
