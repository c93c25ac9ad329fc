// The layers that make units without a search, as SeamlessM4T v2 does.
#pragma once

#include "layers/attention.h"
#include "layers/convolution.h"
#include "layers/embedding.h"

namespace unity {

// Gives one number for each position: the logarithm of one more than its duration.
class VariancePredictor : public Layer {
  public:
    explicit VariancePredictor(const Scope& scope);

    Seqs forward(Ops& ops, const Seqs& x) const;
    // Returns how many positions on each side of an output affect it.
    int64_t reach() const { return conv1_.kernel_size() / 2 + conv2_.kernel_size() / 2; }

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }

  private:
    const Conv1d& conv1_;
    const LayerNorm& ln1_;
    const Conv1d& conv2_;
    const LayerNorm& ln2_;
    const Linear& proj_;
};

// Prepares the decoder's input in two steps, between which its caller repeats each character.
class NarFrontend : public Layer {
  public:
    explicit NarFrontend(const Scope& scope);

    // Returns the characters' embeddings, with their positions added. The ids must be valid.
    Tensor* embed_characters(Ops& ops, const Seqs& characters) const;
    Tensor* add_unit_positions(Ops& ops, Tensor* x) const;

    // Runs both steps, as if each character lasted for one unit.
    Seqs run(Ops& ops, const Call& call) const override;
    Input input() const override { return Input::tokens; }

    const Embedding& embed_char;
    const PositionEncoder& char_positions;
    const PositionEncoder& unit_positions;
    const VariancePredictor& duration_predictor;

  private:
    float scale_;
    Tensor* char_position_weight_;
    Tensor* unit_position_weight_;
};

// A post-norm encoder layer with two convolutions in place of the feed-forward network.
class FeedForwardTransformerLayer : public Block {
  public:
    explicit FeedForwardTransformerLayer(const Scope& scope);
    Seqs forward(Ops& ops, const Seqs& x, const Seqs* memory) const override;

  private:
    int64_t model_dim_;
    const MultiheadAttention& self_attn_;
    const LayerNorm& self_attn_layer_norm_;
    const Conv1d& conv1_;
    const Activation& activation_;
    const Conv1d& conv2_;
    const LayerNorm& conv1d_layer_norm_;
};

}  // namespace unity
