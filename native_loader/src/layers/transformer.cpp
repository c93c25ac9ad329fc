#include "layers/transformer.h"

namespace unity {

TransformerLayer::TransformerLayer(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      is_pre_norm_(scope.flag("norm_order")),
      self_attn_layer_norm_(scope.child<LayerNorm>("self_attn_layer_norm", model_dim_)),
      self_attn_(scope.child<Attention>("self_attn", model_dim_)),
      encoder_decoder_attn_layer_norm_(
          scope.optional<LayerNorm>("encoder_decoder_attn_layer_norm", model_dim_)),
      encoder_decoder_attn_(scope.optional<MultiheadAttention>("encoder_decoder_attn", model_dim_)),
      ffn_layer_norm_(scope.child<LayerNorm>("ffn_layer_norm", model_dim_)),
      ffn_(scope.child<FeedForward>("ffn", model_dim_)) {
    input_dim = output_dim = model_dim_;
    scope.require(scope.integer("norm_order") <= 1, "norm_order must be 0 (post) or 1 (pre)");
    scope.require(!encoder_decoder_attn_ == !encoder_decoder_attn_layer_norm_,
                  "encoder_decoder_attn and its layer norm must come together");
}

Layer::Memory TransformerLayer::memory() const {
    return encoder_decoder_attn_ ? Memory::required : Memory::none;
}

Seqs TransformerLayer::forward(Graph& graph, const Seqs& x, const Seqs* memory) const {
    ggml_tensor* h = x.values;
    const auto residual = [&](const LayerNorm& norm, const auto& sublayer) {
        h = ggml_add(graph, sublayer(is_pre_norm_ ? norm.forward(graph, h) : h), h);
        if (!is_pre_norm_) h = norm.forward(graph, h);
    };
    residual(self_attn_layer_norm_,
             [&](ggml_tensor* y) { return self_attn_.forward(graph, x.with(y), nullptr); });
    if (encoder_decoder_attn_) {
        residual(*encoder_decoder_attn_layer_norm_, [&](ggml_tensor* y) {
            return encoder_decoder_attn_->forward(graph, x.with(y), memory);
        });
    }
    residual(ffn_layer_norm_, [&](ggml_tensor* y) { return ffn_.forward(graph, y); });
    return x.with(h);
}

Stack::Stack(const Scope& scope) {
    input_dim = output_dim = scope.size("model_dim");
    layers_ = scope.list<Block>("layers", input_dim);
    layer_norm_ = scope.optional<LayerNorm>("layer_norm", input_dim);
    scope.require(!layers_.empty(), "it has no layers");
    for (const Block* layer : layers_) {
        scope.require(layer->memory() == layers_[0]->memory(),
                      "it mixes encoder and decoder layers");
    }
}

Seqs Stack::forward(Graph& graph, Seqs x, const Seqs* memory) const {
    for (const Block* layer : layers_) x = layer->forward(graph, x, memory);
    return layer_norm_ ? x.with(layer_norm_->forward(graph, x.values)) : x;
}

Seqs Stack::run(Graph& graph, const Call& call) const {
    return forward(graph, call.x, call.memory);
}

}  // namespace unity
