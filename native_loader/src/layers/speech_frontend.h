// From samples to the input of the speech encoder.
#pragma once

#include <algorithm>

#include "audio/filterbank.h"
#include "layers/basic.h"

namespace unity {

// Log-mel energies, standardised over each clip.
class WaveformToFbank : public Layer {
  public:
    WaveformToFbank(const Scope& scope, int64_t num_bins) : Layer(scope), filterbank(num_bins) {
        output_dim = num_bins;
    }

    Seqs run(Ops& ops, const Call& call) const override {
        const Seqs& x = call.x;
        const int64_t max_frames = Filterbank::count_frames(x.time());
        std::vector<float> batch(x.batch() * max_frames * output_dim);
        std::vector<int32_t> lens;
        for (int64_t b = 0; b < x.batch(); ++b) {
            const int64_t num_samples = x.lens.empty() ? x.time() : x.lens[b];
            if (Filterbank::count_frames(num_samples) == 0) {
                bad_input("a clip needs at least ", Filterbank::frame_samples,
                          " samples (25 ms), but this has ", num_samples);
            }
            const float* samples = static_cast<const float*>(call.data) + b * x.time();
            std::vector<float> frames = filterbank.log_mel(samples, num_samples);
            if (call.output.empty()) filterbank.standardize(frames);
            std::copy(frames.begin(), frames.end(), &batch[b * max_frames * output_dim]);
            if (!x.lens.empty()) lens.push_back(frames.size() / output_dim);
        }
        return {ops.graph.input(GGML_TYPE_F32, batch.data(), output_dim, max_frames, x.batch()),
                lens};
    }

    Input input() const override { return Input::samples; }
    std::vector<std::string> extra_outputs() const override { return {"log_mel"}; }

    const Filterbank filterbank;
};

// Joins each `stride` frames into one position.
class FrameStacker : public Layer {
  public:
    explicit FrameStacker(const Scope& scope) : Layer(scope, "num_fbank_channels") {
        output_dim = input_dim * stride;
        scope.require(input_dim <= Filterbank::max_bins, "it has too many filterbank channels");
    }

    Seqs forward(Ops& ops, const Seqs& frames) const {
        const int64_t padding = pads_last_frame_ ? (stride - frames.time() % stride) % stride : 0;
        std::vector<int32_t> lens = frames.lens;
        if (lens.empty()) lens.assign(frames.batch(), frames.time());
        for (int32_t& len : lens) {
            if (len < stride)
                bad_input("a clip needs at least ", stride, " frames, but this has ", len);
            len /= stride;
        }
        if (frames.lens.empty() && !padding) lens.clear();

        Tensor* x = padding ? ops.pad(frames.values, 0, padding) : frames.values;
        return {ops.join_positions(x, stride), lens};
    }

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }

    const int64_t stride = scope_.size("stride");

  private:
    // fairseq2 drops the frames left over. transformers pads them, and masks that position.
    bool pads_last_frame_ = scope_.flag("pad_last_frame");
};

class SpeechFrontend : public Layer {
  public:
    explicit SpeechFrontend(const Scope& scope) : Layer(scope, nullptr, "model_dim") {
        input_dim = feature_extractor.input_dim;
    }

    // Takes filterbank frames, or frames that are stacked already.
    Seqs forward(Ops& ops, Seqs x) const {
        if (x.dim() == input_dim) x = feature_extractor.forward(ops, x);
        return x.with(
            model_dim_proj_.forward(ops, post_extract_layer_norm_.forward(ops, x.values)));
    }

    // Takes the samples of one clip.
    Seqs forward(Ops& ops, const Filterbank& filterbank, const float* samples, size_t count) const {
        const int64_t num_frames = Filterbank::count_frames(count);
        if (num_frames < feature_extractor.stride) {
            bad_input("the audio is too short: it has ", count, " samples");
        }
        std::vector<float> frames = filterbank.log_mel(samples, count);
        filterbank.standardize(frames);
        return forward(ops,
                       {ops.graph.input(GGML_TYPE_F32, frames.data(), input_dim, num_frames), {}});
    }

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }
    bool accepts(int64_t dim) const override { return dim == input_dim || dim == stacked_dim_; }

    const FrameStacker& feature_extractor = child<FrameStacker>("feature_extractor", any_dim);

  private:
    int64_t stacked_dim_ = feature_extractor.output_dim;
    const LayerNorm& post_extract_layer_norm_ =
        child<LayerNorm>("post_extract_layer_norm", stacked_dim_);
    const Linear& model_dim_proj_ = child<Linear>("model_dim_proj", stacked_dim_, output_dim);
};

}  // namespace unity
