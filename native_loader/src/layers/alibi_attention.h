#pragma once

#include "layers/basic.h"

namespace unity {

// MPT's causal self-attention: one projection for queries, keys and values, and no positions but a
// penalty that grows with distance. Its input may be several sequences, packed as `Ops::spans`.
class AlibiAttention : public Attention {
  public:
    explicit AlibiAttention(const Scope& scope);
    Tensor* forward(Ops& ops, const Seqs& x, const Seqs* memory) const override;
    Seqs run(Ops& ops, const Call& call) const override {
        return call.x.with(forward(ops, call.x, nullptr));
    }

  private:
    int64_t model_dim_;
    int64_t num_heads_;
    float bias_max_;
    float clip_;
    const Linear& qkv_proj_;
    const Linear& output_proj_;
};

}  // namespace unity
