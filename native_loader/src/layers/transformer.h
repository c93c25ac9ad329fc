#pragma once

#include "layers/attention.h"

namespace unity {

// An encoder layer or, if it has `encoder_decoder_attn`, a decoder layer.
class TransformerLayer : public Block {
  public:
    explicit TransformerLayer(const Scope& scope) : Block(scope) {
        scope.require(scope.integer("norm_order") <= 1, "norm_order must be 0 (post) or 1 (pre)");
        scope.require(!encoder_decoder_attn_ == !encoder_decoder_attn_layer_norm_,
                      "encoder_decoder_attn and its layer norm must come together");
    }

    Seqs forward(Ops& ops, const Seqs& x, const Seqs* memory) const override {
        Tensor* h = x.values;
        const auto residual = [&](const Norm& norm, const auto& sublayer) {
            h = ops.add(sublayer(is_pre_norm_ ? norm.forward(ops, h) : h), h);
            if (!is_pre_norm_) h = norm.forward(ops, h);
        };
        residual(self_attn_layer_norm_,
                 [&](Tensor* y) { return self_attn_.forward(ops, x.with(y), nullptr); });
        if (encoder_decoder_attn_) {
            residual(*encoder_decoder_attn_layer_norm_, [&](Tensor* y) {
                return encoder_decoder_attn_->forward(ops, x.with(y), memory);
            });
        }
        residual(ffn_layer_norm_, [&](Tensor* y) { return ffn_.forward(ops, y); });
        return x.with(h);
    }

    Memory memory() const override {
        return encoder_decoder_attn_ ? Memory::required : Memory::none;
    }

  private:
    bool is_pre_norm_ = scope_.flag("norm_order");
    const Norm& self_attn_layer_norm_ = child<Norm>("self_attn_layer_norm");
    const Attention& self_attn_ = child<Attention>("self_attn");
    const Norm* encoder_decoder_attn_layer_norm_ =
        optional<Norm>("encoder_decoder_attn_layer_norm");
    const MultiheadAttention* encoder_decoder_attn_ =
        optional<MultiheadAttention>("encoder_decoder_attn");
    const Norm& ffn_layer_norm_ = child<Norm>("ffn_layer_norm");
    const FeedForwardNetwork& ffn_ = child<FeedForwardNetwork>("ffn");
};

// An encoder or a decoder.
class Stack : public Layer {
  public:
    explicit Stack(const Scope& scope) : Layer(scope, "model_dim") {
        scope.require(!layers_.empty(), "it has no layers");
        for (const Block* layer : layers_) {
            scope.require(layer->memory() == layers_[0]->memory(),
                          "it mixes encoder and decoder layers");
        }
    }

    Seqs forward(Ops& ops, Seqs x, const Seqs* memory = nullptr) const {
        for (const Block* layer : layers_) x = layer->forward(ops, x, memory);
        return layer_norm_ ? x.with(layer_norm_->forward(ops, x.values)) : x;
    }

    int64_t num_layers() const { return layers_.size(); }

    // Returns what an encoder's first `depth` layers give. If that is all of them, returns the
    // encoder's output, which has been through its last norm.
    Seqs hidden_state(Ops& ops, Seqs x, int64_t depth) const {
        if (depth == num_layers()) return forward(ops, x);
        for (int64_t i = 0; i < depth; ++i) x = layers_[i]->forward(ops, x, nullptr);
        return x;
    }

    Seqs run(Ops& ops, const Call& call) const override {
        return forward(ops, call.x, call.memory);
    }
    Memory memory() const override { return layers_[0]->memory(); }

  private:
    std::vector<const Block*> layers_ = list<Block>("layers");
    const Norm* layer_norm_ = optional<Norm>("layer_norm");
};

}  // namespace unity
