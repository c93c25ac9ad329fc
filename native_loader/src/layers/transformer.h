#pragma once

#include "layers/attention.h"

namespace unity {

// An encoder layer or, if it has `encoder_decoder_attn`, a decoder layer.
class TransformerLayer : public Block {
  public:
    explicit TransformerLayer(const Scope& scope);
    Seqs forward(Ops& ops, const Seqs& x, const Seqs* memory) const override;
    Memory memory() const override;

  private:
    int64_t model_dim_;
    bool is_pre_norm_;
    const Norm& self_attn_layer_norm_;
    const Attention& self_attn_;
    const Norm* encoder_decoder_attn_layer_norm_;
    const MultiheadAttention* encoder_decoder_attn_;
    const Norm& ffn_layer_norm_;
    const FeedForwardNetwork& ffn_;
};

// An encoder or a decoder.
class Stack : public Layer {
  public:
    explicit Stack(const Scope& scope);
    Seqs forward(Ops& ops, Seqs x, const Seqs* memory = nullptr) const;
    int64_t num_layers() const { return layers_.size(); }
    // Returns what an encoder's first `depth` layers give. If that is all of them, returns the
    // encoder's output, which has been through its last norm.
    Seqs hidden_state(Ops& ops, Seqs x, int64_t depth) const;

    Seqs run(Ops& ops, const Call& call) const override;
    Memory memory() const override { return layers_[0]->memory(); }

  private:
    std::vector<const Block*> layers_;
    const Norm* layer_norm_;
};

}  // namespace unity
