#include "tasks/speak/vocoder.h"

#include "base/portable.h"
namespace unity {
namespace {

// This is 15 s of frames, which most sentences fit in. The published vocoder needs 80 MB for them.
constexpr int64_t max_chunk_length = 750;

// A stretch of a sequence. Its margins are computed only for the sake of the part that is kept.
struct Chunk {
    int64_t first, end;
    int64_t first_kept, end_kept;
};

std::vector<Chunk> cut_into_chunks(int64_t length, int64_t margin) {
    const int64_t count = (length + max_chunk_length - 1) / max_chunk_length;
    std::vector<Chunk> chunks;
    for (int64_t i = 0; i < count; ++i) {
        const int64_t first = length * i / count, end = length * (i + 1) / count;
        chunks.push_back(
            {std::max<int64_t>(0, first - margin), std::min(length, end + margin), first, end});
    }
    return chunks;
}

Tensor* embed(Ops& ops, const Embedding& table, const std::vector<int32_t>& ids) {
    return table.forward(ops, {ops.graph.indices(ids), {}}, 1);
}

Units units_in(const Chunk& chunk, const Units& units) {
    return {units.begin() + chunk.first, units.begin() + chunk.end};
}

}  // namespace

Vocoder::Vocoder(const Network& model)
    : language_embedding_(model.needed<Embedding>("vocoder.language_embedding", "speak")),
      unit_embedding_(model.needed<Embedding>("vocoder.unit_embedding", "speak")),
      speaker_embedding_(model.needed<Embedding>("vocoder.speaker_embedding", "speak")),
      hifi_gan_(model.needed<HifiGan>("vocoder.hifi_gan", "speak")) {
    const Settings settings(model.file(), "vocoder");
    languages_ = settings.table("languages", language_embedding_.num_embeddings);
    default_speakers_ = settings.table("speakers", speaker_embedding_.num_embeddings);
    if (settings.flag("predicts_durations")) {
        duration_predictor_ = &model.needed<VariancePredictor>("vocoder.dur_predictor", "speak");
    }
    const int64_t unit_dim = unit_embedding_.output_dim;
    const int64_t dim = language_embedding_.output_dim + unit_dim + speaker_embedding_.output_dim;
    if (hifi_gan_.input_dim != dim ||
        (duration_predictor_ && duration_predictor_->input_dim != unit_dim)) {
        bad_file("the file's vocoder does not fit its embeddings");
    }
}

Voice Vocoder::voice(std::string_view language, int32_t speaker) const {
    if (speaker == -1) speaker = default_speakers_.find(language).value_or(0);
    if (const int64_t count = speaker_embedding_.num_embeddings; speaker < 0 || speaker >= count) {
        bad_input("this file has no speaker ", speaker, "; its speakers are 0 to ", count - 1);
    }
    return {languages_.find(language).value(), speaker};
}

Units Vocoder::repeated(Executor& executor, const Units& units) const {
    if (!duration_predictor_) return units;
    Units frames;
    for (const Chunk& chunk : cut_into_chunks(units.size(), duration_predictor_->reach())) {
        const std::unique_ptr<Ops> ops = executor.begin();
        const Seqs x{embed(*ops, unit_embedding_, units_in(chunk, units)), {}};
        const float* predictions =
            values_of(ops->compute(duration_predictor_->forward(*ops, x).values));
        for (int64_t i = chunk.first_kept; i < chunk.end_kept; ++i) {
            frames.insert(frames.end(), to_duration(predictions[i - chunk.first]), units[i]);
        }
    }
    return frames;
}

void Vocoder::vocode(Executor& executor, const Units& units, Voice voice,
                     const SampleWriter& write) const {
    for (const int32_t unit : units) check_range<int64_t>("a unit", unit, 0, num_units() - 1);
    const Units frames = repeated(executor, units);
    for (const Chunk& chunk : cut_into_chunks(frames.size(), hifi_gan_.reach)) {
        const std::unique_ptr<Ops> ops = executor.begin();
        const size_t length = chunk.end - chunk.first;
        Tensor* x = embed(*ops, language_embedding_, std::vector(length, voice.language));
        x = ops->join_features(x, embed(*ops, unit_embedding_, units_in(chunk, frames)));
        x = ops->join_features(x,
                               embed(*ops, speaker_embedding_, std::vector(length, voice.speaker)));
        const Tensor* sound = ops->compute(hifi_gan_.forward(*ops, x));

        const int64_t step = hifi_gan_.samples_per_frame;
        // Some upsamplers give a few samples after the last frame.
        const bool is_last = chunk.end_kept == static_cast<int64_t>(frames.size());
        const int64_t first = (chunk.first_kept - chunk.first) * step;
        const int64_t end = is_last ? ggml_nelements(sound) : (chunk.end_kept - chunk.first) * step;
        const std::vector<float> samples(values_of(sound) + first, values_of(sound) + end);
        if (!are_finite(samples.data(), samples.size())) {
            bad_file("the vocoder's output is not finite; its weights may be damaged");
        }
        write(samples);
    }
}

}  // namespace unity
