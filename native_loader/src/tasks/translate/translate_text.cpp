// Text to text, into one or several languages, at once or as a stream.
#include <algorithm>
#include <list>
#include <numeric>

#include "tasks/translate/text_stream.h"
#include "tasks/translate/text_translator.h"

namespace unity {
namespace {

// Returns a translator for each target language.
std::list<TextTranslator> translators_for(const Engine& engine, unity_options options) {
    std::list<TextTranslator> translators;
    const char* const* language = options.tgt_langs;
    if (!language) {
        translators.emplace_back(engine, options);
        return translators;
    }
    if (!language[0]) bad_input("there must be at least one target language");
    if (options.speak) bad_input("speak takes one target language at a time");
    if (options.glossary && !options.glossary->empty() && language[1]) {
        bad_input("a glossary is for one target language; translate to each with its own");
    }
    for (; *language; ++language) {
        options.tgt_lang = *language;
        translators.emplace_back(engine, options);
    }
    return translators;
}

Failures::Batch indices_of(const Texts& texts) {
    Failures::Batch indices(texts.size());
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
}

void translate_at_once(std::list<TextTranslator>& translators, const Lexicon& lexicon,
                       const Texts& texts, Failures& failures) {
    std::vector<std::vector<TextTranslator*>> groups;  // Those of a group have the same sources.
    for (TextTranslator& each : translators) {
        if (groups.empty() || lexicon.source_shows_target()) groups.emplace_back();
        groups.back().push_back(&each);
    }
    for (const std::vector<TextTranslator*>& group : groups) {
        failures.attempt_together(indices_of(texts), [&](const Failures::Batch& batch) {
            TextTranslator::translate_together(group, texts, batch, failures);
        });
    }
}

void translate_as_stream(std::list<TextTranslator>& translators, const unity_options& options,
                         const Texts& texts, Failures& failures) {
    size_t first_index = 0;
    for (TextTranslator& each : translators) {
        TextStream stream(each, options, first_index);
        failures.attempt_together(indices_of(texts), [&](const Failures::Batch& batch) {
            stream.translate(texts, batch, failures);
        });
        first_index += texts.size();
    }
}

}  // namespace

std::vector<Translation> translate_text(const Engine& engine, const Texts& texts,
                                        const unity_options& options, Failures& failures) {
    std::list<TextTranslator> translators = translators_for(engine, options);
    for (TextTranslator& each : translators) each.translations.resize(texts.size());
    if (options.on_text) {
        translate_as_stream(translators, options, texts, failures);
    } else {
        translate_at_once(translators, engine.lexicon, texts, failures);
    }
    std::vector<Translation> all;
    for (TextTranslator& each : translators) {
        std::move(each.translations.begin(), each.translations.end(), std::back_inserter(all));
    }
    return all;
}

}  // namespace unity
