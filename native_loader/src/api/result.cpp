#include "api/result.h"

using namespace unity;

template <class Item, class View>
auto unity_result::viewed(const std::vector<Item>& items, const View& view) {
    const auto array = std::make_shared<std::vector<decltype(view(items[0]))>>();
    for (const Item& item : items) array->push_back(view(item));
    arrays_.push_back(array);
    return array->data();
}

unity_result::unity_result(std::vector<Translation> results) : translations(std::move(results)) {
    const auto word = [](const Word& w) { return unity_word{w.text.c_str(), w.confidence}; };
    const auto hypothesis = [&](const Output& o) {
        const Hypothesis& h = o.hypothesis;
        return unity_hypothesis{
            o.text.c_str(),       h.score,         h.stop_reason,         h.tokens.data(),
            h.step_scores.data(), h.tokens.size(), viewed(o.words, word), o.words.size()};
    };
    const auto segment = [&](const Segment& s) {
        return unity_segment{s.source.c_str(),
                             s.start_seconds,
                             s.end_seconds,
                             s.language.c_str(),
                             viewed(s.outputs, hypothesis),
                             s.outputs.size()};
    };
    const auto language = [](const LanguageScore& s) {
        return unity_language_score{s.language.c_str(), s.probability};
    };
    const auto c_string = [](const std::string& text) { return text.c_str(); };
    views = viewed(translations, [&](const Translation& t) {
        return unity_translation{t.text.c_str(),
                                 t.score,
                                 t.stop_reason,
                                 t.language.c_str(),
                                 t.source_language.c_str(),
                                 viewed(t.language_scores, language),
                                 t.language_scores.size(),
                                 viewed(t.segments, segment),
                                 t.segments.size(),
                                 viewed(t.warnings, c_string),
                                 t.warnings.size()};
    });
    speech_views = viewed(translations, [](const Translation& t) {
        if (!t.speech) return unity_speech{};
        const Speech& s = *t.speech;
        return unity_speech{s.units.data(), s.units.size(), s.samples.data(), s.samples.size()};
    });
}

size_t unity_result_size(const unity_result* result) {
    return result ? result->translations.size() : 0;
}

const unity_translation* unity_result_get(const unity_result* result, size_t index) {
    return index < unity_result_size(result) ? &result->views[index] : nullptr;
}

const unity_speech* unity_result_speech(const unity_result* result, size_t index) {
    const bool is_spoken = index < unity_result_size(result) && result->translations[index].speech;
    return is_spoken ? &result->speech_views[index] : nullptr;
}

const char* unity_result_restored(const unity_result* result, size_t index, size_t place) {
    if (index >= unity_result_size(result)) return nullptr;
    const std::vector<std::string>& restored = result->translations[index].restored;
    return place < restored.size() ? restored[place].c_str() : nullptr;
}

void unity_result_free(unity_result* result) {
    delete result;
}
