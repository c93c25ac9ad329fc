#include "layers/speech_frontend.h"

#include <algorithm>

namespace unity {

WaveformToFbank::WaveformToFbank(int64_t num_bins) : filterbank(num_bins) {
    output_dim = num_bins;
}

Seqs WaveformToFbank::run(Ops& ops, const Call& call) const {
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
    return {ops.graph.input(GGML_TYPE_F32, batch.data(), output_dim, max_frames, x.batch()), lens};
}

FrameStacker::FrameStacker(const Scope& scope)
    : stride_(scope.size("stride")), pads_last_frame_(scope.flag("pad_last_frame")) {
    input_dim = scope.size("num_fbank_channels");
    output_dim = input_dim * stride_;
    scope.require(input_dim <= Filterbank::max_bins, "it has too many filterbank channels");
}

Seqs FrameStacker::forward(Ops& ops, const Seqs& frames) const {
    const int64_t padding = pads_last_frame_ ? (stride_ - frames.time() % stride_) % stride_ : 0;
    std::vector<int32_t> lens = frames.lens;
    if (lens.empty()) lens.assign(frames.batch(), frames.time());
    for (int32_t& len : lens) {
        if (len < stride_)
            bad_input("a clip needs at least ", stride_, " frames, but this has ", len);
        len /= stride_;
    }
    if (frames.lens.empty() && !padding) lens.clear();

    Tensor* x = padding ? ops.pad(frames.values, 0, padding) : frames.values;
    return {ops.join_positions(x, stride_), lens};
}

SpeechFrontend::SpeechFrontend(const Scope& scope)
    : feature_extractor(scope.child<FrameStacker>("feature_extractor", any_dim)),
      post_extract_layer_norm_(
          scope.child<LayerNorm>("post_extract_layer_norm", feature_extractor.output_dim)),
      model_dim_proj_(scope.child<Linear>("model_dim_proj", feature_extractor.output_dim,
                                          scope.size("model_dim"))) {
    input_dim = feature_extractor.input_dim;
    output_dim = model_dim_proj_.output_dim;
}

bool SpeechFrontend::accepts(int64_t dim) const {
    return dim == input_dim || dim == feature_extractor.output_dim;
}

Seqs SpeechFrontend::forward(Ops& ops, Seqs x) const {
    if (x.dim() == input_dim) x = feature_extractor.forward(ops, x);
    return x.with(model_dim_proj_.forward(ops, post_extract_layer_norm_.forward(ops, x.values)));
}

}  // namespace unity
