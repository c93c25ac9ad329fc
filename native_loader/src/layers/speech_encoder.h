#pragma once

#include <optional>

#include "layers/convolution.h"
#include "layers/speech_frontend.h"
#include "layers/transformer.h"

namespace unity {

// A Transformer layer that first shortens the sequence with strided convolutions.
class AdaptorLayer : public Block {
  public:
    explicit AdaptorLayer(const Scope& scope) : Block(scope) {
        scope.require(residual_conv_.pools_like(self_attn_conv_),
                      "its two convolutions must have the same kernel size, stride and padding");
    }

    Seqs forward(Ops& ops, const Seqs& x, const Seqs*) const override {
        const auto pool = [&](const LayerNorm& norm, const Conv1d& conv) {
            const Seqs pooled = conv.forward(ops, x.with(norm.forward(ops, x.values)));
            return pooled.with(ops.gate(pooled.values));
        };
        const Seqs residual = pool(residual_layer_norm_, residual_conv_);
        Tensor* h = self_attn_.forward(ops, pool(self_attn_layer_norm_, self_attn_conv_), nullptr);
        h = ops.add(h, residual.values);
        return residual.with(ops.add(ffn_.forward(ops, ffn_layer_norm_.forward(ops, h)), h));
    }

  private:
    const LayerNorm& residual_layer_norm_ = child<LayerNorm>("residual_layer_norm");
    const Conv1d& residual_conv_ = child<Conv1d>("residual_conv", input_dim, 2 * input_dim);
    const LayerNorm& self_attn_layer_norm_ = child<LayerNorm>("self_attn_layer_norm");
    const Conv1d& self_attn_conv_ = child<Conv1d>("self_attn_conv", input_dim, 2 * input_dim);
    const MultiheadAttention& self_attn_ = child<MultiheadAttention>("self_attn");
    const LayerNorm& ffn_layer_norm_ = child<LayerNorm>("ffn_layer_norm");
    const FeedForward& ffn_ = child<FeedForward>("ffn");
};

// The conformer stack and, if the model has one, the adaptor.
class SpeechEncoder : public Layer {
  public:
    explicit SpeechEncoder(const Scope& scope) : Layer(scope, "model_dim") {
        scope.require(inner_.memory() == Memory::none, "inner must be an encoder");
        if (scope.has_layer("proj1"))
            expand_contract_.emplace(scope, "proj1", "activation", "proj2");
        adaptor_layers_ = list<AdaptorLayer>("adaptor_layers");
        layer_norm_ = optional<LayerNorm>("layer_norm");
        if (const Scope root = scope.at(""); root.has_layer(scope.name() + "_frontend")) {
            frontend_ = &root.child<SpeechFrontend>(scope.name() + "_frontend", any_dim, input_dim);
        }
    }

    Seqs forward(Ops& ops, Seqs x) const {
        // Masks already keep the padding from affecting other positions. Zeroing it makes the
        // padded positions match transformers too.
        x = inner_.forward(ops, x.with(ops.zero_padding(x)));
        if (inner_layer_norm_) x.values = inner_layer_norm_->forward(ops, x.values);
        if (expand_contract_) {
            Tensor* update = ops.scale(expand_contract_->forward(ops, x.values), 0.5f);
            x.values = ops.add(update, x.values);
        }
        for (const AdaptorLayer* layer : adaptor_layers_) x = layer->forward(ops, x, nullptr);
        return layer_norm_ ? x.with(layer_norm_->forward(ops, x.values)) : x;
    }

    // These two work as in `Stack`, and count only the conformer's layers.
    int64_t num_layers() const { return inner_.num_layers(); }
    Seqs hidden_state(Ops& ops, const Seqs& x, int64_t depth) const {
        if (depth == num_layers()) return forward(ops, x);
        return inner_.hidden_state(ops, x.with(ops.zero_padding(x)), depth);
    }

    // When it is run by name, it also accepts the frontend's input, and then runs the frontend
    // first.
    Seqs run(Ops& ops, const Call& call) const override {
        return forward(ops, call.x.dim() == input_dim ? call.x : frontend_->forward(ops, call.x));
    }

    bool accepts(int64_t dim) const override {
        return dim == input_dim || (frontend_ && frontend_->accepts(dim));
    }

  private:
    const SpeechFrontend* frontend_ = nullptr;
    const Stack& inner_ = child<Stack>("inner");
    const LayerNorm* inner_layer_norm_ = optional<LayerNorm>("inner_layer_norm");
    std::optional<FeedForward> expand_contract_;
    std::vector<const AdaptorLayer*> adaptor_layers_;
    const LayerNorm* layer_norm_;
};

}  // namespace unity
