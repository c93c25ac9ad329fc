#include "layers/transformer.h"

namespace unity {

TransformerLayer::TransformerLayer(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      is_pre_norm_(scope.flag("norm_order")),
      self_attn_layer_norm_(scope.child<Norm>("self_attn_layer_norm", model_dim_)),
      self_attn_(scope.child<Attention>("self_attn", model_dim_)),
      encoder_decoder_attn_layer_norm_(
          scope.optional<Norm>("encoder_decoder_attn_layer_norm", model_dim_)),
      encoder_decoder_attn_(scope.optional<MultiheadAttention>("encoder_decoder_attn", model_dim_)),
      ffn_layer_norm_(scope.child<Norm>("ffn_layer_norm", model_dim_)),
      ffn_(scope.child<FeedForwardNetwork>("ffn", model_dim_)) {
    input_dim = output_dim = model_dim_;
    scope.require(scope.integer("norm_order") <= 1, "norm_order must be 0 (post) or 1 (pre)");
    scope.require(!encoder_decoder_attn_ == !encoder_decoder_attn_layer_norm_,
                  "encoder_decoder_attn and its layer norm must come together");
}

Layer::Memory TransformerLayer::memory() const {
    return encoder_decoder_attn_ ? Memory::required : Memory::none;
}

Seqs TransformerLayer::forward(Ops& ops, const Seqs& x, const Seqs* memory) const {
    Tensor* h = x.values;
    const auto residual = [&](const Norm& norm, const auto& sublayer) {
        h = ops.add(sublayer(is_pre_norm_ ? norm.forward(ops, h) : h), h);
        if (!is_pre_norm_) h = norm.forward(ops, h);
    };
    residual(self_attn_layer_norm_,
             [&](Tensor* y) { return self_attn_.forward(ops, x.with(y), nullptr); });
    if (encoder_decoder_attn_) {
        residual(*encoder_decoder_attn_layer_norm_,
                 [&](Tensor* y) { return encoder_decoder_attn_->forward(ops, x.with(y), memory); });
    }
    residual(ffn_layer_norm_, [&](Tensor* y) { return ffn_.forward(ops, y); });
    return x.with(h);
}

Stack::Stack(const Scope& scope) {
    input_dim = output_dim = scope.size("model_dim");
    layers_ = scope.list<Block>("layers", input_dim);
    layer_norm_ = scope.optional<Norm>("layer_norm", input_dim);
    scope.require(!layers_.empty(), "it has no layers");
    for (const Block* layer : layers_) {
        scope.require(layer->memory() == layers_[0]->memory(),
                      "it mixes encoder and decoder layers");
    }
}

Seqs Stack::forward(Ops& ops, Seqs x, const Seqs* memory) const {
    for (const Block* layer : layers_) x = layer->forward(ops, x, memory);
    return layer_norm_ ? x.with(layer_norm_->forward(ops, x.values)) : x;
}

Seqs Stack::hidden_state(Ops& ops, Seqs x, int64_t depth) const {
    if (depth == num_layers()) return forward(ops, x);
    for (int64_t i = 0; i < depth; ++i) x = layers_[i]->forward(ops, x, nullptr);
    return x;
}

Seqs Stack::run(Ops& ops, const Call& call) const {
    return forward(ops, call.x, call.memory);
}

}  // namespace unity
