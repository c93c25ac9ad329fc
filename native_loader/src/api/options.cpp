#include "api/options.h"

#include <algorithm>
#include <type_traits>

using namespace unity;

namespace {

constexpr float pause_of_model = -1;

// Sets `field` to the file's setting `key`, if it has one. The range is checked when it is used.
template <class Field>
void read_setting(const LoadedModel* model, const char* key, Field& field) {
    if (!model) return;
    const Config& settings = model->model.file().generation;
    if constexpr (std::is_same_v<Field, const char*>) {
        if (const auto* text = settings.get<std::string>(key)) field = text->c_str();
    } else if constexpr (std::is_same_v<Field, bool>) {
        if (const auto* flag = settings.get<bool>(key)) field = *flag;
    } else if constexpr (std::is_integral_v<Field>) {
        if (const auto* integer = settings.get<int64_t>(key)) {
            field = std::clamp<int64_t>(*integer, INT32_MIN, INT32_MAX);
        }
    } else {
        if (const auto* real = settings.get<double>(key)) field = std::clamp(*real, -1e30, 1e30);
    }
}

// How a recording is cut follows from the model's structure, so it holds without its settings too.
void settle_segments(const LoadedModel& model, unity_options& options) {
    const bool has_windows = hears_windows(model.model);
    if (options.max_segment_seconds == 0) options.max_segment_seconds = has_windows ? 30 : 15;
    // Other models may drop a clip's later sentences. Readers pause for up to 1 s inside a
    // sentence.
    if (options.min_pause == pause_of_model) options.min_pause = has_windows ? 0 : 1.5f;
}

template <class Options>
unity_status init(const unity_model* model, Options* options, size_t size) {
    return guarded([&] {
        Options defaults{};
        set_defaults(model ? model->loaded.get() : nullptr, defaults);
        copy_fields(&defaults, required(options, "options"), size);
        options->struct_size = size;
    });
}

}  // namespace

void unity::set_defaults(const LoadedModel* model, unity_options& options) {
    options.beam_size = 5;
    options.n_best = 1;
    options.min_length = 1;
    options.soft_max_a = 1;
    options.soft_max_b = 200;
    options.len_penalty = 1;
    options.normalize_scores = true;
    options.early_stop_threshold = 0.9f;
    options.min_pause = pause_of_model;
    options.speaker = -1;
    if (model && hears_windows(model->model)) {
        options.beam_size = 0;
        options.search_rule = "transformers";
    }
    if (model) settle_segments(*model, options);
    read_setting(model, "tgt_lang", options.tgt_lang);
    read_setting(model, "beam_size", options.beam_size);
    read_setting(model, "min_length", options.min_length);
    read_setting(model, "max_length", options.max_length);
    read_setting(model, "len_penalty", options.len_penalty);
    read_setting(model, "no_repeat_ngram", options.no_repeat_ngram);
    read_setting(model, "search_rule", options.search_rule);
    read_setting(model, "force_eos", options.force_eos);
}

void unity::settle(const LoadedModel* model, unity_options& options) {
    if (!model) return;
    settle_segments(*model, options);
    if (options.beam_size || !hears_windows(model->model)) return;
    // transformers decodes Whisper greedily, and its makers' own program with five beams.
    options.beam_size = std::max(options.n_best, options.raw ? 1 : 5);
}

void unity::set_defaults(const LoadedModel*, unity_embed_options& options) {
    options.layer = -1;
    options.pooling = UNITY_POOL_MEAN;
}

void unity::set_defaults(const LoadedModel* model, unity_generate_options& options) {
    options.max_tokens = 200;
    options.temperature = 0.8f;
    options.top_p = 1;
    options.repeat_penalty = 1;
    options.repeat_last_n = 64;
    options.seed = -1;
    options.batch_size = 256;
    options.early_stop_threshold = 0.9f;
    options.draft_tokens = 4;
    read_setting(model, "max_tokens", options.max_tokens);
    read_setting(model, "max_seq_len", options.max_seq_len);
    read_setting(model, "temperature", options.temperature);
    read_setting(model, "top_k", options.top_k);
    read_setting(model, "top_p", options.top_p);
    read_setting(model, "repeat_penalty", options.repeat_penalty);
    read_setting(model, "repeat_last_n", options.repeat_last_n);
    read_setting(model, "no_repeat_ngram", options.no_repeat_ngram);
}

unity_status unity_options_init(const unity_model* model, unity_options* options,
                                size_t struct_size) {
    return init(model, options, struct_size);
}

unity_status unity_embed_options_init(const unity_model* model, unity_embed_options* options,
                                      size_t struct_size) {
    return init(model, options, struct_size);
}

unity_status unity_generate_options_init(const unity_model* model, unity_generate_options* options,
                                         size_t struct_size) {
    return init(model, options, struct_size);
}
