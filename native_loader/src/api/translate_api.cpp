#include "api/options.h"
#include "api/result.h"
#include "tasks/corpus/score.h"
#include "tasks/transcribe/transcribe.h"
#include "text/glossary.h"

using namespace unity;

namespace {

// It comes before the check of the languages, which an encoder alone may not have.
void check_has_decoder(const Network& model) {
    check_reads_text(model);
    if (model.find<Stack>("text_encoder") && !model.find<Stack>("text_decoder")) {
        bad_input("this file cannot translate: it has an encoder, which `embed` runs, but no ",
                  "complete text_decoder");
    }
}

// A call with no texts checks every option.
Direction direction_of(int32_t task, const unity_context& context, const unity_options& options) {
    check_range<int32_t>("task", task, UNITY_TASK_TEXT, UNITY_TASK_SCORE);
    const LoadedModel& loaded = *context.loaded;
    if (task == UNITY_TASK_SPEECH) {
        const auto direction =
            hears_windows(loaded.model) ? transcript_direction : speech_direction;
        return direction(context.engine(), options);
    }
    Failures none(Texts{});
    if (task == UNITY_TASK_SCORE) {
        if constexpr (UNITY_HAS_SCORING) {
            const Lexicon& lexicon = loaded.lexicon_to("score translations");
            score_pairs({loaded.model, lexicon, *context.executor}, {}, {}, options, none);
        } else {
            left_out("score", "UNITY_SCORING");
        }
    } else {
        check_has_decoder(loaded.model);
        translate_text(context.engine(), {}, options, none);
    }
    const char* target = options.tgt_langs ? options.tgt_langs[0] : options.tgt_lang;
    return loaded.lexicon().direction(options.src_lang, target);
}

}  // namespace

unity_status unity_glossary_new(const char* const* entries, unity_glossary** glossary) {
    return guarded([&] {
        required(glossary, "glossary");
        *glossary = within("glossary", [&] { return new unity_glossary(entries); });
    });
}

void unity_glossary_free(unity_glossary* glossary) {
    delete glossary;
}

const char* unity_stop_reason_name(unity_stop_reason reason) {
    constexpr const char* names[] = {"eos", "length", "repetition", "no_input"};
    return static_cast<size_t>(reason) < std::size(names) ? names[reason] : nullptr;
}

void unity_context_cancel(unity_context* context) {
    if (context) context->executor->cancel();
}

void unity_context_poll(unity_context* context, unity_keep_going keep_going, void* user) {
    if (!context) return;
    context->executor->keep_going = nullptr;
    if (keep_going) context->executor->keep_going = [=] { return keep_going(user); };
}

unity_status unity_options_resolve(unity_context* context, int32_t task, unity_options* given) {
    return guarded([&] {
        const Claim claim(context, "context");
        unity_options options = completed(required(given, "options"), context->loaded.get());
        const Direction found = direction_of(task, *context, options);
        options.src_lang = found.source ? found.source->code.c_str() : nullptr;
        options.tgt_lang = found.target ? found.target->code.c_str() : nullptr;
        copy_fields(&options, given, given->struct_size);
    });
}

unity_status unity_translate_text(unity_context* context, const char* const* texts,
                                  size_t num_texts, const unity_options* options,
                                  unity_result** result) {
    return with_result(context, result, [&](unity_result& made, const LoadedModel& loaded) {
        check_has_decoder(loaded.model);
        const auto views = views_of(texts, num_texts, "texts");
        Failures failures(views);
        const auto view = [&](const Translation& each) { return made.view_of(each); };
        made.add_all(
            translate_text(context->engine(), views, completed(options, &loaded), failures), view,
            failures);
    });
}
