#include "tasks/corpus/embed.h"

#include <algorithm>

#include "base/portable.h"
#include "layers/speech_encoder.h"
#include "tasks/corpus/text_encoder.h"
#include "tasks/window_encoder.h"

namespace unity {
namespace {

// Checks the options, and returns how many of the encoder's layers are to run.
int64_t depth_of(const unity_embed_options& options, int64_t num_layers) {
    check_range<int32_t>("pooling", options.pooling, UNITY_POOL_NONE, UNITY_POOL_MAX);
    check_range<int64_t>("layer", options.layer, -num_layers - 1, num_layers);
    return options.layer < 0 ? num_layers + 1 + options.layer : options.layer;
}

Embedded pooled(const float* rows, int64_t num_rows, int64_t dim, int32_t pooling) {
    const float* end = rows + num_rows * dim;
    check_output_is_finite(are_finite(rows, end - rows));
    if (pooling == UNITY_POOL_NONE) return {{rows, end}, dim};
    std::vector<double> totals(rows, rows + dim);
    for (const float* row = rows + dim; row < end; row += dim) {
        for (int64_t i = 0; i < dim; ++i) {
            totals[i] = pooling == UNITY_POOL_MAX ? std::max<double>(totals[i], row[i])
                                                  : totals[i] + row[i];
        }
    }
    if (pooling == UNITY_POOL_MEAN) {
        for (double& total : totals) total /= num_rows;
    }
    return {{totals.begin(), totals.end()}, dim};
}

// What embedding needs of a model, with the options checked.
struct TextEmbedder {
    TextEmbedder(const Network& model, const Lexicon& lexicon, const unity_embed_options& options)
        : encoder(model, lexicon, "embed text"), depth(depth_of(options, encoder.num_layers())) {
        if (options.src_lang && lexicon.takes_prompts) {
            bad_input("this model's encoder is told no language, so leave the language out");
        }
        direction = lexicon.for_encoder(options.src_lang);
    }

    const TextEncoder encoder;
    const int64_t depth;
    Direction direction{};
};

void check_no_language(const unity_embed_options& options) {
    if (options.src_lang) bad_input("a speech encoder is told no language, so leave it out");
}

struct SpeechEmbedder {
    SpeechEmbedder(const Network& model, const unity_embed_options& options)
        : frontend(model.needed<SpeechFrontend>("speech_encoder_frontend", "embed speech")),
          encoder(model.needed<SpeechEncoder>("speech_encoder", "embed speech")),
          filterbank(model.needed<WaveformToFbank>("fbank", "embed speech").filterbank),
          depth(depth_of(options, encoder.num_layers())) {
        check_no_language(options);
    }

    const SpeechFrontend& frontend;
    const SpeechEncoder& encoder;
    const Filterbank& filterbank;
    const int64_t depth;
};

// Does the same for an encoder that hears windows of one length.
struct WindowEmbedder {
    WindowEmbedder(const Network& model, const unity_embed_options& options)
        : encoder(model, "embed speech"), depth(depth_of(options, encoder.stack.num_layers())) {
        check_no_language(options);
    }

    int64_t dim() const { return encoder.stack.output_dim; }

    // Encodes one window after another, and leaves out the frames of the last one's padding.
    std::vector<float> rows(Executor& executor, const float* samples, int64_t num_samples) const {
        if (!num_samples) bad_input("the audio is empty");
        std::vector<float> all;
        const int64_t window = encoder.frontend.window_samples();
        for (int64_t start = 0; start < num_samples; start += window) {
            const int64_t count = std::min(window, num_samples - start);
            const std::unique_ptr<Ops> ops = executor.begin();
            const Seqs x = encoder.input(*ops, samples + start, count);
            const Seqs hidden = encoder.stack.hidden_state(*ops, x, depth);
            const float* own = values_of(ops->compute(hidden.values));
            const int64_t num_rows = (count - 1) / LogMelFrontend::samples_per_position + 1;
            all.insert(all.end(), own, own + num_rows * dim());
        }
        return all;
    }

    const WindowEncoder encoder;
    const int64_t depth;
};

Embedded embed_samples(const Network& model, Executor& executor, const float* samples,
                       size_t num_samples, const unity_embed_options& options) {
    if (hears_windows(model)) {
        const WindowEmbedder own(model, options);
        const std::vector<float> rows = own.rows(executor, samples, num_samples);
        return pooled(rows.data(), rows.size() / own.dim(), own.dim(), options.pooling);
    }
    const auto [frontend, encoder, filterbank, depth] = SpeechEmbedder(model, options);
    const std::unique_ptr<Ops> ops = executor.begin();
    const Seqs x = frontend.forward(*ops, filterbank, samples, num_samples);
    const Seqs hidden = encoder.hidden_state(*ops, x, depth);
    const int64_t dim = hidden.dim();
    const int64_t num_rows = hidden.lens.empty() ? hidden.time() : hidden.lens[0];
    return pooled(values_of(ops->compute(hidden.values)), num_rows, dim, options.pooling);
}

}  // namespace

int64_t text_embedding_size(const Network& model, const Lexicon& lexicon,
                            const unity_embed_options& options) {
    return TextEmbedder(model, lexicon, options).encoder.output_dim();
}

int64_t speech_embedding_size(const Network& model, const unity_embed_options& options) {
    if (hears_windows(model)) return WindowEmbedder(model, options).dim();
    return SpeechEmbedder(model, options).encoder.output_dim;
}

std::vector<Embedded> embed_texts(const Engine& engine, const Texts& texts,
                                  const unity_embed_options& options, Failures& failures) {
    const TextEmbedder own(engine.model, engine.lexicon, options);
    std::vector<Sequence> sequences(texts.size());
    std::vector<size_t> sizes;
    for (size_t i = 0; i < texts.size(); ++i) {
        engine.executor.check_cancelled();
        failures.attempt(i, [&] {
            sequences[i] = own.encoder.tokenize(texts[i], own.direction, options.truncate);
        });
        sizes.push_back(sequences[i].tokens.size());
    }

    std::vector<Embedded> results(texts.size());
    const auto embed = [&](const Failures::Batch& batch) {
        std::vector<const Tokens*> inputs;
        for (const size_t index : batch) inputs.push_back(&sequences[index].tokens);
        const std::unique_ptr<Ops> ops = engine.executor.begin();
        const Seqs hidden = own.encoder.forward(*ops, inputs, own.depth);
        const int64_t dim = hidden.dim(), time = hidden.time();
        const float* rows = values_of(ops->compute(hidden.values));
        for (const size_t index : batch) {
            results[index] = pooled(rows, sizes[index], dim, options.pooling);
            results[index].is_truncated = sequences[index].is_truncated;
            results[index].has_unknown = sequences[index].has_unknown;
            rows += time * dim;
        }
    };
    for (const auto& batch : batches_by_size(sizes)) failures.attempt_together(batch, embed);
    return results;
}

Embedded embed_audio(const Network& model, Executor& executor, const float* samples,
                     size_t num_samples, const unity_embed_options& options) {
    speech_embedding_size(model, options);  // A wrong model or option is told before bad audio.
    constexpr size_t max_samples = UNITY_MAX_EMBED_SECONDS * UNITY_SAMPLE_RATE;
    const bool is_truncated = num_samples > max_samples;
    if (is_truncated && !options.truncate) {
        bad_input("a recording is encoded whole, and may last at most ", UNITY_MAX_EMBED_SECONDS,
                  " s; split it, or pass --truncate to use its start");
    }
    num_samples = std::min(num_samples, max_samples);
    if (!are_finite(samples, num_samples)) bad_input("the audio contains NaN or infinity");

    Embedded result = embed_samples(model, executor, samples, num_samples, options);
    result.is_truncated = is_truncated;
    return result;
}

}  // namespace unity
