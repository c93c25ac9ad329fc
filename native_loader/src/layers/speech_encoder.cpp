#include "layers/speech_encoder.h"

namespace unity {

AdaptorLayer::AdaptorLayer(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      residual_layer_norm_(scope.child<LayerNorm>("residual_layer_norm", model_dim_)),
      residual_conv_(scope.child<Conv1d>("residual_conv", model_dim_, 2 * model_dim_)),
      self_attn_layer_norm_(scope.child<LayerNorm>("self_attn_layer_norm", model_dim_)),
      self_attn_conv_(scope.child<Conv1d>("self_attn_conv", model_dim_, 2 * model_dim_)),
      self_attn_(scope.child<MultiheadAttention>("self_attn", model_dim_)),
      ffn_layer_norm_(scope.child<LayerNorm>("ffn_layer_norm", model_dim_)),
      ffn_(scope.child<FeedForward>("ffn", model_dim_)) {
    input_dim = output_dim = model_dim_;
    scope.require(residual_conv_.pools_like(self_attn_conv_),
                  "its two convolutions must have the same kernel size, stride and padding");
}

Seqs AdaptorLayer::forward(Ops& ops, const Seqs& x, const Seqs*) const {
    const auto pool = [&](const LayerNorm& norm, const Conv1d& conv) {
        const Seqs pooled = conv.forward(ops, x.with(norm.forward(ops, x.values)));
        return pooled.with(ops.gate(pooled.values));
    };
    const Seqs residual = pool(residual_layer_norm_, residual_conv_);
    Tensor* h = self_attn_.forward(ops, pool(self_attn_layer_norm_, self_attn_conv_), nullptr);
    h = ops.add(h, residual.values);
    return residual.with(ops.add(ffn_.forward(ops, ffn_layer_norm_.forward(ops, h)), h));
}

SpeechEncoder::SpeechEncoder(const Scope& scope)
    : inner_(scope.child<Stack>("inner", scope.size("model_dim"))) {
    input_dim = output_dim = inner_.input_dim;
    scope.require(inner_.memory() == Memory::none, "inner must be an encoder");
    inner_layer_norm_ = scope.optional<LayerNorm>("inner_layer_norm", input_dim);
    if (scope.has_layer("proj1")) expand_contract_.emplace(scope, "proj1", "activation", "proj2");
    adaptor_layers_ = scope.list<AdaptorLayer>("adaptor_layers", input_dim);
    layer_norm_ = scope.optional<LayerNorm>("layer_norm", input_dim);
    if (const Scope root = scope.at(""); root.has_layer(scope.name() + "_frontend")) {
        frontend_ = &root.child<SpeechFrontend>(scope.name() + "_frontend", any_dim, input_dim);
    }
}

Seqs SpeechEncoder::forward(Ops& ops, Seqs x) const {
    // Masks already keep the padding from affecting other positions. Zeroing it makes the padded
    // positions match transformers too.
    x = inner_.forward(ops, x.with(ops.zero_padding(x)));
    if (inner_layer_norm_) x.values = inner_layer_norm_->forward(ops, x.values);
    if (expand_contract_) {
        Tensor* update = ops.scale(expand_contract_->forward(ops, x.values), 0.5f);
        x.values = ops.add(update, x.values);
    }
    for (const AdaptorLayer* layer : adaptor_layers_) x = layer->forward(ops, x, nullptr);
    return layer_norm_ ? x.with(layer_norm_->forward(ops, x.values)) : x;
}

Seqs SpeechEncoder::hidden_state(Ops& ops, const Seqs& x, int64_t depth) const {
    if (depth == num_layers()) return forward(ops, x);
    return inner_.hidden_state(ops, x.with(ops.zero_padding(x)), depth);
}

bool SpeechEncoder::accepts(int64_t dim) const {
    return dim == input_dim || (frontend_ && frontend_->accepts(dim));
}

Seqs SpeechEncoder::run(Ops& ops, const Call& call) const {
    return forward(ops, call.x.dim() == input_dim ? call.x : frontend_->forward(ops, call.x));
}

}  // namespace unity
