#pragma once

#include "layers/basic.h"

namespace unity {

// MPT's causal self-attention: one projection for queries, keys and values, and no positions but a
// penalty that grows with distance. Its input may be several sequences, packed as `Graph::spans`.
class AlibiAttention : public Attention {
  public:
    explicit AlibiAttention(const Scope& scope);
    ggml_tensor* forward(Graph& graph, const Seqs& x, const Seqs* memory) const override;
    Seqs run(Graph& graph, const Call& call) const override {
        return call.x.with(forward(graph, call.x, nullptr));
    }

  private:
    float slope(int64_t head) const;

    int64_t model_dim_;
    int64_t num_heads_;
    float bias_max_;
    float clip_;
    const Linear& qkv_proj_;
    const Linear& output_proj_;
};

}  // namespace unity
