#include "layers/units.h"

namespace unity {

VariancePredictor::VariancePredictor(const Scope& scope)
    : conv1_(scope.child<Conv1d>("conv1.0", any_dim)),
      ln1_(scope.child<LayerNorm>("ln1", conv1_.output_dim)),
      conv2_(scope.child<Conv1d>("conv2.0", conv1_.output_dim)),
      ln2_(scope.child<LayerNorm>("ln2", conv1_.output_dim)),
      proj_(scope.child<Linear>("proj", conv1_.output_dim, 1)) {
    scope.require(conv1_.keeps_length() && conv2_.keeps_length(),
                  "its convolutions must keep the length");
    input_dim = conv1_.input_dim;
    output_dim = 1;
}

Seqs VariancePredictor::forward(Ops& ops, const Seqs& x) const {
    Tensor* y = ops.activate(Function::relu, conv1_.forward(ops, x).values);
    y = ln1_.forward(ops, y);
    y = ops.activate(Function::relu, conv2_.forward(ops, x.with(y)).values);
    return x.with(proj_.forward(ops, ln2_.forward(ops, y)));
}

NarFrontend::NarFrontend(const Scope& scope)
    : embed_char(scope.child<Embedding>("embed_char", scope.size("model_dim"))),
      char_positions(scope.child<PositionEncoder>("char_pos_encoder", embed_char.output_dim)),
      unit_positions(scope.child<PositionEncoder>("unit_pos_encoder", embed_char.output_dim)),
      duration_predictor(
          scope.child<VariancePredictor>("variance_adaptor.duration_predictor", any_dim)),
      scale_(scope.positive_real("scale")),
      char_position_weight_(scope.vector("pos_emb_alpha_char", {1})),
      unit_position_weight_(scope.vector("pos_emb_alpha", {1})) {
    output_dim = embed_char.output_dim;
}

Tensor* NarFrontend::embed_characters(Ops& ops, const Seqs& characters) const {
    Tensor* positions = char_positions.rows(ops, characters.values);
    return ops.add(embed_char.forward(ops, characters, scale_),
                   ops.multiply(positions, char_position_weight_));
}

Tensor* NarFrontend::add_unit_positions(Ops& ops, Tensor* x) const {
    return ops.add(x, ops.multiply(unit_positions.rows(ops, x), unit_position_weight_));
}

Seqs NarFrontend::run(Ops& ops, const Call& call) const {
    embed_char.check_ids(static_cast<const int32_t*>(call.data), call.x.time() * call.x.batch());
    return call.x.with(add_unit_positions(ops, embed_characters(ops, call.x)));
}

FeedForwardTransformerLayer::FeedForwardTransformerLayer(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      self_attn_(scope.child<MultiheadAttention>("self_attn", model_dim_)),
      self_attn_layer_norm_(scope.child<LayerNorm>("self_attn_layer_norm", model_dim_)),
      conv1_(scope.child<Conv1d>("conv1d.conv1", model_dim_, any_dim)),
      activation_(scope.child<Activation>("conv1d.activation", any_dim)),
      conv2_(scope.child<Conv1d>("conv1d.conv2", conv1_.output_dim, model_dim_)),
      conv1d_layer_norm_(scope.child<LayerNorm>("conv1d_layer_norm", model_dim_)) {
    scope.require(conv1_.keeps_length() && conv2_.keeps_length(),
                  "its convolutions must keep the length");
    input_dim = output_dim = model_dim_;
}

Seqs FeedForwardTransformerLayer::forward(Ops& ops, const Seqs& x, const Seqs*) const {
    Tensor* h = ops.add(self_attn_.forward(ops, x, nullptr), x.values);
    h = self_attn_layer_norm_.forward(ops, h);
    Tensor* inner = activation_.forward(ops, conv1_.forward(ops, x.with(h)).values);
    h = ops.add(conv2_.forward(ops, x.with(inner)).values, h);
    return x.with(conv1d_layer_norm_.forward(ops, h));
}

}  // namespace unity
