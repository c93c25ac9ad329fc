#pragma once

#include "layers/attention.h"
#include "layers/convolution.h"

namespace unity {

class ConformerConvolution : public Layer {
  public:
    explicit ConformerConvolution(const Scope& scope) : Layer(scope, "model_dim") {
        scope.require(pointwise_conv1_.keeps_length() && pointwise_conv2_.keeps_length() &&
                          depthwise_conv_.keeps_length(causal_padding_),
                      "its convolutions must keep the length of a sequence");
    }

    Tensor* forward(Ops& ops, const Seqs& x) const {
        Tensor* h = ops.gate(pointwise_conv1_.forward(ops, x).values);
        h = depthwise_conv_.forward(ops, x.with(h), causal_padding_).values;
        h = activation_.forward(ops, norm_.forward(ops, h));
        return pointwise_conv2_.forward(ops, x.with(h)).values;
    }

    Seqs run(Ops& ops, const Call& call) const override {
        return call.x.with(forward(ops, call.x));
    }

  private:
    const Conv1d& pointwise_conv1_ = child<Conv1d>("pointwise_conv1", input_dim, 2 * input_dim);
    const Conv1d& depthwise_conv_ = child<Conv1d>("depthwise_conv");
    const Pointwise& norm_ =
        child<Pointwise>(scope_.has_layer("batch_norm") ? "batch_norm" : "layer_norm");
    const Activation& activation_ = child<Activation>("depthwise_activation");
    const Conv1d& pointwise_conv2_ = child<Conv1d>("pointwise_conv2");
    int64_t causal_padding_ =
        scope_.flag("causal_depthwise_conv") ? depthwise_conv_.kernel_size - 1 : 0;
};

class ConformerBlock : public Block {
  public:
    using Block::Block;

    Seqs forward(Ops& ops, const Seqs& x, const Seqs*) const override {
        Tensor* h = x.values;
        const auto add = [&](Tensor* update) { h = ops.add(update, h); };
        add(ops.scale(ffn1_.forward(ops, ffn1_layer_norm_.forward(ops, h)), 0.5f));
        add(self_attn_.forward(ops, x.with(self_attn_layer_norm_.forward(ops, h)), nullptr));
        add(conv_.forward(ops, x.with(conv_layer_norm_.forward(ops, h))));
        add(ops.scale(ffn2_.forward(ops, ffn2_layer_norm_.forward(ops, h)), 0.5f));
        return x.with(layer_norm_.forward(ops, h));
    }

  private:
    const LayerNorm& ffn1_layer_norm_ = child<LayerNorm>("ffn1_layer_norm");
    const FeedForward& ffn1_ = child<FeedForward>("ffn1");
    const LayerNorm& self_attn_layer_norm_ = child<LayerNorm>("self_attn_layer_norm");
    const MultiheadAttention& self_attn_ = child<MultiheadAttention>("self_attn");
    const LayerNorm& conv_layer_norm_ = child<LayerNorm>("conv_layer_norm");
    const ConformerConvolution& conv_ = child<ConformerConvolution>("conv");
    const LayerNorm& ffn2_layer_norm_ = child<LayerNorm>("ffn2_layer_norm");
    const FeedForward& ffn2_ = child<FeedForward>("ffn2");
    const LayerNorm& layer_norm_ = child<LayerNorm>("layer_norm");
};

}  // namespace unity
