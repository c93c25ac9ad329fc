// The layers that make units without a search, as SeamlessM4T v2 does.
#pragma once

#include "layers/attention.h"
#include "layers/convolution.h"
#include "layers/embedding.h"

namespace unity {

// Gives one number for each position: the logarithm of one more than its duration.
class VariancePredictor : public Layer {
  public:
    explicit VariancePredictor(const Scope& scope) : Layer(scope) {
        scope.require(conv1_.keeps_length() && conv2_.keeps_length(),
                      "its convolutions must keep the length");
        input_dim = conv1_.input_dim;
        output_dim = 1;
    }

    Seqs forward(Ops& ops, const Seqs& x) const {
        Tensor* y = ops.activate(Function::relu, conv1_.forward(ops, x).values);
        y = ln1_.forward(ops, y);
        y = ops.activate(Function::relu, conv2_.forward(ops, x.with(y)).values);
        return x.with(proj_.forward(ops, ln2_.forward(ops, y)));
    }

    // Returns how many positions on each side of an output affect it.
    int64_t reach() const { return conv1_.kernel_size / 2 + conv2_.kernel_size / 2; }

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }

  private:
    const Conv1d& conv1_ = child<Conv1d>("conv1.0", any_dim);
    const LayerNorm& ln1_ = child<LayerNorm>("ln1", conv1_.output_dim);
    const Conv1d& conv2_ = child<Conv1d>("conv2.0", conv1_.output_dim);
    const LayerNorm& ln2_ = child<LayerNorm>("ln2", conv1_.output_dim);
    const Linear& proj_ = child<Linear>("proj", conv1_.output_dim, 1);
};

// Returns how many frames something lasts, given a `VariancePredictor`'s output for it.
inline int64_t to_duration(float prediction) {
    constexpr float longest = 3000;  // A minute.
    const float duration = std::nearbyint(std::expm1(prediction));
    if (!(duration <= longest)) {
        bad_file("the model gives one sound a duration of ", duration,
                 " frames; its weights may be damaged");
    }
    return std::max(1.0f, duration);
}

// Prepares the decoder's input in two steps, between which its caller repeats each character.
class NarFrontend : public Layer {
  public:
    explicit NarFrontend(const Scope& scope) : Layer(scope, nullptr, "model_dim") {}

    // Returns the characters' embeddings, with their positions added. The ids must be valid.
    Tensor* embed_characters(Ops& ops, const Seqs& characters) const {
        Tensor* positions = char_positions.rows(ops, characters.values);
        return ops.add(embed_char.forward(ops, characters, scale_),
                       ops.multiply(positions, char_position_weight_));
    }

    Tensor* add_unit_positions(Ops& ops, Tensor* x) const {
        return ops.add(x, ops.multiply(unit_positions.rows(ops, x), unit_position_weight_));
    }

    // Runs both steps, as if each character lasted for one unit.
    Seqs run(Ops& ops, const Call& call) const override {
        embed_char.check_ids(static_cast<const int32_t*>(call.data),
                             call.x.time() * call.x.batch());
        return call.x.with(add_unit_positions(ops, embed_characters(ops, call.x)));
    }

    Input input() const override { return Input::tokens; }

    const Embedding& embed_char = child<Embedding>("embed_char");
    const PositionEncoder& char_positions = child<PositionEncoder>("char_pos_encoder");
    const PositionEncoder& unit_positions = child<PositionEncoder>("unit_pos_encoder");
    const VariancePredictor& duration_predictor =
        child<VariancePredictor>("variance_adaptor.duration_predictor", any_dim);

  private:
    float scale_ = scope_.positive_real("scale");
    Tensor* char_position_weight_ = scope_.vector("pos_emb_alpha_char", {1});
    Tensor* unit_position_weight_ = scope_.vector("pos_emb_alpha", {1});
};

// A post-norm encoder layer with two convolutions in place of the feed-forward network.
class FeedForwardTransformerLayer : public Block {
  public:
    explicit FeedForwardTransformerLayer(const Scope& scope) : Block(scope) {
        scope.require(conv1_.keeps_length() && conv2_.keeps_length(),
                      "its convolutions must keep the length");
    }

    Seqs forward(Ops& ops, const Seqs& x, const Seqs*) const override {
        Tensor* h = ops.add(self_attn_.forward(ops, x, nullptr), x.values);
        h = self_attn_layer_norm_.forward(ops, h);
        Tensor* inner = activation_.forward(ops, conv1_.forward(ops, x.with(h)).values);
        h = ops.add(conv2_.forward(ops, x.with(inner)).values, h);
        return x.with(conv1d_layer_norm_.forward(ops, h));
    }

  private:
    const MultiheadAttention& self_attn_ = child<MultiheadAttention>("self_attn");
    const LayerNorm& self_attn_layer_norm_ = child<LayerNorm>("self_attn_layer_norm");
    const Conv1d& conv1_ = child<Conv1d>("conv1d.conv1", input_dim, any_dim);
    const Activation& activation_ = child<Activation>("conv1d.activation");
    const Conv1d& conv2_ = child<Conv1d>("conv1d.conv2", conv1_.output_dim, output_dim);
    const LayerNorm& conv1d_layer_norm_ = child<LayerNorm>("conv1d_layer_norm");
};

}  // namespace unity
