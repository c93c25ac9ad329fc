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

Seqs AdaptorLayer::forward(Graph& graph, const Seqs& x, const Seqs*) const {
    const auto pool = [&](const LayerNorm& norm, const Conv1d& conv) {
        const Seqs pooled = conv.forward(graph, x.with(norm.forward(graph, x.values)));
        return pooled.with(glu(graph, pooled.values));
    };
    const Seqs residual = pool(residual_layer_norm_, residual_conv_);
    ggml_tensor* h =
        self_attn_.forward(graph, pool(self_attn_layer_norm_, self_attn_conv_), nullptr);
    h = ggml_add(graph, h, residual.values);
    return residual.with(
        ggml_add(graph, ffn_.forward(graph, ffn_layer_norm_.forward(graph, h)), h));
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

Seqs SpeechEncoder::forward(Graph& graph, Seqs x) const {
    // Masks keep padding from the other positions. Zeroing it matches transformers there as well.
    x = inner_.forward(graph, x.with(graph.zero_padding(x)));
    if (inner_layer_norm_) x.values = inner_layer_norm_->forward(graph, x.values);
    if (expand_contract_) {
        ggml_tensor* update = ggml_scale(graph, expand_contract_->forward(graph, x.values), 0.5f);
        x.values = ggml_add(graph, update, x.values);
    }
    for (const AdaptorLayer* layer : adaptor_layers_) x = layer->forward(graph, x, nullptr);
    return layer_norm_ ? x.with(layer_norm_->forward(graph, x.values)) : x;
}

bool SpeechEncoder::accepts(int64_t dim) const {
    return dim == input_dim || (frontend_ && frontend_->accepts(dim));
}

Seqs SpeechEncoder::run(Graph& graph, const Call& call) const {
    return forward(graph, call.x.dim() == input_dim ? call.x : frontend_->forward(graph, call.x));
}

}  // namespace unity
