#pragma once

#include "layers/attention.h"
#include "layers/convolution.h"

namespace unity {

class ConformerConvolution : public Layer {
  public:
    explicit ConformerConvolution(const Scope& scope);
    Tensor* forward(Ops& ops, const Seqs& x) const;
    Seqs run(Ops& ops, const Call& call) const override;

  private:
    int64_t model_dim_;
    const Conv1d& pointwise_conv1_;
    const Conv1d& depthwise_conv_;
    const Pointwise& norm_;
    const Activation& activation_;
    const Conv1d& pointwise_conv2_;
    int64_t causal_padding_;
};

class ConformerBlock : public Block {
  public:
    explicit ConformerBlock(const Scope& scope);
    Seqs forward(Ops& ops, const Seqs& x, const Seqs* memory) const override;

  private:
    int64_t model_dim_;
    const LayerNorm& ffn1_layer_norm_;
    const FeedForward& ffn1_;
    const LayerNorm& self_attn_layer_norm_;
    const MultiheadAttention& self_attn_;
    const LayerNorm& conv_layer_norm_;
    const ConformerConvolution& conv_;
    const LayerNorm& ffn2_layer_norm_;
    const FeedForward& ffn2_;
    const LayerNorm& layer_norm_;
};

}  // namespace unity
