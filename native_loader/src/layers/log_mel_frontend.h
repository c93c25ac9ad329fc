// From samples to the input of an encoder that hears windows of one length, as Whisper's does.
#pragma once

#include "audio/filterbank.h"
#include "audio/mel_spectrogram.h"
#include "layers/convolution.h"
#include "layers/embedding.h"

namespace unity {

class LogMelFrontend : public Layer {
  public:
    static constexpr int64_t frames_per_position = 2;
    static constexpr int64_t samples_per_position = frames_per_position * Filterbank::hop_samples;

    explicit LogMelFrontend(const Scope& scope) : Layer(scope, "num_mel_bins", "model_dim") {
        scope.require(conv1_.keeps_length() && conv2_.halves_length(),
                      "conv1 must keep the length, and conv2 must halve it");
    }

    Seqs forward(Ops& ops, const Seqs& frames) const {
        Seqs x = conv1_.forward(ops, frames);
        x = conv2_.forward(ops, x.with(activation_.forward(ops, x.values)));
        return x.with(pos_encoder_.forward(ops, activation_.forward(ops, x.values)));
    }

    int64_t window_samples() const { return pos_encoder_.max_seq_len * samples_per_position; }
    int64_t window_frames() const { return pos_encoder_.max_seq_len * frames_per_position; }

    // Returns the frames of a whole window, which starts with these samples.
    std::vector<float> features(Ops& ops, const float* samples, int64_t count) const {
        if (count > window_samples()) {
            bad_input("a window has at most ", window_samples(), " samples, but this has ", count);
        }
        return spectrogram_.features(samples, count, window_frames(), ops.sharing());
    }

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }

  private:
    int64_t checked_bins() const {
        scope_.require(input_dim <= Filterbank::max_bins, "it has too many mel bins");
        return input_dim;
    }

    const MelSpectrogram spectrogram_{checked_bins()};
    const Conv1d& conv1_ = child<Conv1d>("conv1", input_dim, output_dim);
    const Conv1d& conv2_ = child<Conv1d>("conv2");
    const Activation& activation_ = child<Activation>("activation");
    const PositionEncoder& pos_encoder_ = child<PositionEncoder>("pos_encoder");
};

// Runs the features alone. Each clip gives the frames of a whole window.
class WaveformToLogMel : public Layer {
  public:
    WaveformToLogMel(const Scope& scope, const LogMelFrontend& frontend)
        : Layer(scope), frontend_(frontend) {
        output_dim = frontend.input_dim;
    }

    Seqs run(Ops& ops, const Call& call) const override {
        const Seqs& x = call.x;
        std::vector<float> batch;
        for (int64_t b = 0; b < x.batch(); ++b) {
            const std::vector<float> frames =
                frontend_.features(ops, static_cast<const float*>(call.data) + b * x.time(),
                                   x.lens.empty() ? x.time() : x.lens[b]);
            batch.insert(batch.end(), frames.begin(), frames.end());
        }
        return {ops.graph.input(GGML_TYPE_F32, batch.data(), output_dim, frontend_.window_frames(),
                                x.batch()),
                {}};
    }

    Input input() const override { return Input::samples; }

  private:
    const LogMelFrontend& frontend_;
};

}  // namespace unity
