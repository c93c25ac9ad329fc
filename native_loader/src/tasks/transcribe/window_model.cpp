#include "tasks/transcribe/window_model.h"

#include <algorithm>
#include <numeric>

namespace unity {
namespace {

constexpr const char* hearing = "transcribe speech";

}  // namespace

WindowModel::WindowModel(const Engine& engine)
    : executor_(engine.executor),
      eos_(engine.lexicon.special.eos),
      encoder_(engine.model, hearing),
      decoder_{engine.model.needed<EmbeddingFrontend>("text_decoder_frontend", hearing),
               engine.model.needed<Stack>("text_decoder", hearing),
               engine.model.needed<Linear>("final_proj", hearing)} {
    if (decoder_.stack.memory() != Layer::Memory::required) {
        bad_file("the file's decoder does not attend to its encoder");
    }
    const auto attention_of = [&](int64_t layer) {
        const auto* found = engine.model.find<MultiheadAttention>(
            concat("text_decoder.layers.", layer, ".encoder_decoder_attn"));
        if (!found || layer >= decoder_.stack.num_layers()) {
            damaged("its protocol aligns by layer ", layer, ", which its decoder lacks");
        }
        return found;
    };
    for (const auto& [layer, heads] : engine.lexicon.alignment_heads) {
        aligning_.push_back({attention_of(layer), heads});
        if (*std::max_element(heads.begin(), heads.end()) >= attention_of(layer)->num_heads()) {
            damaged("its protocol aligns by a head that its decoder lacks");
        }
    }
    if (!aligning_.empty()) return;
    // Where nobody has chosen, Whisper takes every head of the later half of the layers.
    const int64_t num_layers = decoder_.stack.num_layers();
    for (int64_t layer = num_layers / 2; layer < num_layers; ++layer) {
        std::vector<int64_t> heads(attention_of(layer)->num_heads());
        std::iota(heads.begin(), heads.end(), 0);
        aligning_.push_back({attention_of(layer), heads});
    }
}

Encoded WindowModel::encode(const Clip& clip) const {
    const std::unique_ptr<Ops> ops = executor_.begin();
    const Seqs x = encoder_.input(*ops, clip.samples.data(), clip.samples.size());
    return Encoded(*ops, encoder_.stack.forward(*ops, x));
}

DecoderScorer WindowModel::new_scorer(bool exact) const {
    std::vector<const MultiheadAttention*> watched;
    for (const AligningLayer& layer : aligning_) watched.push_back(layer.attention);
    return {decoder_, executor_, exact, watched};
}

// The search noted each step's queries, so the decoder need not run again.
Alignment WindowModel::align(const Hypothesis& hypothesis, size_t first, const Clip& clip,
                             const Encoded& encoded) const {
    const int64_t num_steps = hypothesis.tokens.size() - first;
    const std::unique_ptr<Ops> ops = executor_.begin();
    const Seqs memory = encoded.input(ops->graph);
    std::vector<Tensor*> heads;
    size_t offset = 0;
    for (const auto& [attention, own_heads] : aligning_) {
        const int64_t dim = attention->inner_dim();
        std::vector<float> queries(num_steps * dim);
        const Trail* trail = hypothesis.trail.get();
        for (int64_t step = num_steps - 1; step >= 0; --step, trail = trail->earlier.get()) {
            std::copy_n(&trail->values[offset], dim, &queries[step * dim]);
        }
        offset += dim;
        Tensor* watched = ops->graph.input(GGML_TYPE_F32, queries.data(), dim, num_steps);
        for (Tensor* each : attention->weights_of_heads(*ops, watched, memory, own_heads)) {
            heads.push_back(each);
        }
    }
    constexpr int64_t unit = LogMelFrontend::samples_per_position;
    const int64_t num_samples = clip.samples.size();
    HeadWeights weights{{}, num_steps, std::max<int64_t>(1, num_samples / unit), encoded.time};
    for (const Tensor* each : ops->compute(heads)) weights.heads.push_back(values_of(each));
    Alignment found = align_steps(weights, executor_.sharing());
    for (int64_t& start : found.starts) start *= unit;
    if (hypothesis.tokens.back() != eos_) found.starts.push_back(num_samples);
    return found;
}

}  // namespace unity
