#include "layers/conformer.h"

namespace unity {

ConformerConvolution::ConformerConvolution(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      pointwise_conv1_(scope.child<Conv1d>("pointwise_conv1", model_dim_, 2 * model_dim_)),
      depthwise_conv_(scope.child<Conv1d>("depthwise_conv", model_dim_)),
      norm_(scope.child<Pointwise>(scope.has_layer("batch_norm") ? "batch_norm" : "layer_norm",
                                   model_dim_)),
      activation_(scope.child<Activation>("depthwise_activation", any_dim)),
      pointwise_conv2_(scope.child<Conv1d>("pointwise_conv2", model_dim_)),
      causal_padding_(scope.flag("causal_depthwise_conv") ? depthwise_conv_.kernel_size() - 1 : 0) {
    input_dim = output_dim = model_dim_;
    scope.require(pointwise_conv1_.keeps_length() && pointwise_conv2_.keeps_length() &&
                      depthwise_conv_.keeps_length(causal_padding_),
                  "its convolutions must keep the length of a sequence");
}

Tensor* ConformerConvolution::forward(Ops& ops, const Seqs& x) const {
    Tensor* h = ops.gate(pointwise_conv1_.forward(ops, x).values);
    h = depthwise_conv_.forward(ops, x.with(h), causal_padding_).values;
    h = activation_.forward(ops, norm_.forward(ops, h));
    return pointwise_conv2_.forward(ops, x.with(h)).values;
}

Seqs ConformerConvolution::run(Ops& ops, const Call& call) const {
    return call.x.with(forward(ops, call.x));
}

ConformerBlock::ConformerBlock(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      ffn1_layer_norm_(scope.child<LayerNorm>("ffn1_layer_norm", model_dim_)),
      ffn1_(scope.child<FeedForward>("ffn1", model_dim_)),
      self_attn_layer_norm_(scope.child<LayerNorm>("self_attn_layer_norm", model_dim_)),
      self_attn_(scope.child<MultiheadAttention>("self_attn", model_dim_)),
      conv_layer_norm_(scope.child<LayerNorm>("conv_layer_norm", model_dim_)),
      conv_(scope.child<ConformerConvolution>("conv", model_dim_)),
      ffn2_layer_norm_(scope.child<LayerNorm>("ffn2_layer_norm", model_dim_)),
      ffn2_(scope.child<FeedForward>("ffn2", model_dim_)),
      layer_norm_(scope.child<LayerNorm>("layer_norm", model_dim_)) {
    input_dim = output_dim = model_dim_;
}

Seqs ConformerBlock::forward(Ops& ops, const Seqs& x, const Seqs*) const {
    Tensor* h = x.values;
    const auto add = [&](Tensor* update) { h = ops.add(update, h); };
    add(ops.scale(ffn1_.forward(ops, ffn1_layer_norm_.forward(ops, h)), 0.5f));
    add(self_attn_.forward(ops, x.with(self_attn_layer_norm_.forward(ops, h)), nullptr));
    add(conv_.forward(ops, x.with(conv_layer_norm_.forward(ops, h))));
    add(ops.scale(ffn2_.forward(ops, ffn2_layer_norm_.forward(ops, h)), 0.5f));
    return x.with(layer_norm_.forward(ops, h));
}

}  // namespace unity
