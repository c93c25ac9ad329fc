#pragma once

#include <optional>

#include "layers/convolution.h"
#include "layers/speech_frontend.h"
#include "layers/transformer.h"

namespace unity {

// A Transformer layer that first shortens the sequence with strided convolutions.
class AdaptorLayer : public Block {
  public:
    explicit AdaptorLayer(const Scope& scope);
    Seqs forward(Ops& ops, const Seqs& x, const Seqs* memory) const override;

  private:
    int64_t model_dim_;
    const LayerNorm& residual_layer_norm_;
    const Conv1d& residual_conv_;
    const LayerNorm& self_attn_layer_norm_;
    const Conv1d& self_attn_conv_;
    const MultiheadAttention& self_attn_;
    const LayerNorm& ffn_layer_norm_;
    const FeedForward& ffn_;
};

// The conformer stack and, if the model has one, the adaptor.
class SpeechEncoder : public Layer {
  public:
    explicit SpeechEncoder(const Scope& scope);
    Seqs forward(Ops& ops, Seqs x) const;
    // These two work as in `Stack`, and count only the conformer's layers.
    int64_t num_layers() const { return inner_.num_layers(); }
    Seqs hidden_state(Ops& ops, const Seqs& x, int64_t depth) const;

    // When it is run by name, it also accepts the frontend's input, and then runs the frontend
    // first.
    Seqs run(Ops& ops, const Call& call) const override;
    bool accepts(int64_t dim) const override;

  private:
    const SpeechFrontend* frontend_ = nullptr;
    const Stack& inner_;
    const LayerNorm* inner_layer_norm_;
    std::optional<FeedForward> expand_contract_;
    std::vector<const AdaptorLayer*> adaptor_layers_;
    const LayerNorm* layer_norm_;
};

}  // namespace unity
