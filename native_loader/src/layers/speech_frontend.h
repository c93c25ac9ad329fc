// From samples to the input of the speech encoder.
#pragma once

#include "audio/filterbank.h"
#include "layers/basic.h"

namespace unity {

// Log-mel energies, standardised over each clip.
class WaveformToFbank : public Layer {
  public:
    explicit WaveformToFbank(int64_t num_bins);

    Seqs run(Ops& ops, const Call& call) const override;
    Input input() const override { return Input::samples; }
    std::vector<std::string> extra_outputs() const override { return {"log_mel"}; }

    const Filterbank filterbank;
};

// Joins each `stride` frames into one position.
class FrameStacker : public Layer {
  public:
    explicit FrameStacker(const Scope& scope);
    Seqs forward(Ops& ops, const Seqs& frames) const;
    int64_t stride() const { return stride_; }

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }

  private:
    int64_t stride_;
    // fairseq2 drops the frames left over. transformers pads them, and masks that position.
    bool pads_last_frame_;
};

class SpeechFrontend : public Layer {
  public:
    explicit SpeechFrontend(const Scope& scope);

    // Takes filterbank frames, or frames that are stacked already.
    Seqs forward(Ops& ops, Seqs x) const;

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }
    bool accepts(int64_t dim) const override;

    const FrameStacker& feature_extractor;

  private:
    const LayerNorm& post_extract_layer_norm_;
    const Linear& model_dim_proj_;
};

}  // namespace unity
