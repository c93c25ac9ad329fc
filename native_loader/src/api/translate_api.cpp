#include <algorithm>

#include "api/handles.h"
#include "api/result.h"
#include "base/unicode.h"

using namespace unity;

namespace {

void translate_from(unity_context* context, const SampleReader& read, const unity_options* options,
                    unity_result** result) {
    *required(result, "result") = nullptr;
    const auto claimed = claim(context, "context");
    const LoadedModel& loaded = *context->loaded;
    std::vector<Translation> translations;
    translations.push_back(translate_speech(loaded.model, loaded.lexicon(), *context->executor,
                                            read, or_default(options, *context)));
    *result = new unity_result(std::move(translations));
}

// It comes before the check of the languages, which an encoder alone may not have.
void check_has_decoder(const Network& model) {
    if (model.find<Stack>("text_encoder") && !model.find<Stack>("text_decoder")) {
        bad_input("this file cannot translate: it has an encoder, which `embed` runs, but no ",
                  "complete text_decoder");
    }
}

}  // namespace

const char* unity_stop_reason_name(unity_stop_reason reason) {
    constexpr const char* names[] = {"eos", "length", "repetition", "no_input"};
    return static_cast<size_t>(reason) < std::size(names) ? names[reason] : nullptr;
}

void unity_context_cancel(unity_context* context) {
    if (context) context->executor->cancel();
}

unity_status unity_translate_text(unity_context* context, const char* const* texts,
                                  size_t num_texts, const unity_options* options,
                                  unity_result** result) {
    return guarded([&] {
        *required(result, "result") = nullptr;
        const auto claimed = claim(context, "context");
        const LoadedModel& loaded = *context->loaded;
        check_has_decoder(loaded.model);
        const std::vector<std::string_view> views = views_of(texts, num_texts);
        *result =
            new unity_result(translate_text(loaded.model, loaded.lexicon(), *context->executor,
                                            views, or_default(options, *context)));
    });
}

unity_status unity_translate_text_to(unity_context* context, const char* const* texts,
                                     size_t num_texts, const char* const* tgt_langs,
                                     size_t num_tgt_langs, const unity_options* options,
                                     unity_result** result) {
    return guarded([&] {
        *required(result, "result") = nullptr;
        const auto claimed = claim(context, "context");
        const LoadedModel& loaded = *context->loaded;
        check_has_decoder(loaded.model);
        std::vector<const char*> languages;
        for (size_t i = 0; i < num_tgt_langs; ++i) {
            languages.push_back(required(required(tgt_langs, "tgt_langs")[i], "tgt_langs[i]"));
        }
        *result = new unity_result(translate_text_to(loaded.model, loaded.lexicon(),
                                                     *context->executor, views_of(texts, num_texts),
                                                     languages, or_default(options, *context)));
    });
}

unity_status unity_translate_audio(unity_context* context, const float* samples, size_t num_samples,
                                   const unity_options* options, unity_result** result) {
    return guarded([&] {
        const auto read = [&](float* target, size_t capacity) {
            const size_t count = std::min(capacity, num_samples);
            if (count) std::copy_n(required(samples, "samples"), count, target);
            samples += count;
            num_samples -= count;
            return count;
        };
        translate_from(context, read, options, result);
    });
}

unity_status unity_translate_stream(unity_context* context, unity_read_samples read, void* user,
                                    const unity_options* options, unity_result** result) {
    return guarded([&] {
        const auto checked_read = [&](float* target, size_t capacity) {
            const int64_t count = required(read, "read")(user, target, capacity);
            if (count < 0) throw Error(UNITY_CANCELLED, "the audio's reader failed");
            return std::min<size_t>(count, capacity);
        };
        translate_from(context, checked_read, options, result);
    });
}

unity_status unity_tokenize(unity_context* context, const char* text, const char* language,
                            const int32_t** tokens, size_t* num_tokens) {
    return guarded([&] {
        const auto claimed = claim(context, "context");
        const Lexicon& lexicon = context->loaded->lexicon();
        to_code_points(required(text, "text"));  // This throws if the text is not valid UTF-8.
        context->output_ids = lexicon.source_sequence(lexicon.tokenizer->encode(text),
                                                      lexicon.source_language(language));
        *required(tokens, "tokens") = context->output_ids.data();
        *required(num_tokens, "num_tokens") = context->output_ids.size();
    });
}

unity_status unity_detokenize(unity_context* context, const int32_t* tokens, size_t num_tokens,
                              const char** text) {
    return guarded([&] {
        const auto claimed = claim(context, "context");
        const Tokenizer& tokenizer = *context->loaded->lexicon().target_tokenizer;
        if (num_tokens) required(tokens, "tokens");
        const Tokens ids(tokens, tokens + num_tokens);
        const auto last = static_cast<int32_t>(tokenizer.pieces().size() - 1);
        for (const int32_t id : ids) check_range("a token id", id, 0, last);
        context->output_text = tokenizer.decode(ids);
        *required(text, "text") = context->output_text.c_str();
    });
}
