#include "api/result.h"

#include <algorithm>

using namespace unity;

template <class T, class View>
auto unity_result::viewed(const std::vector<T>& values, const View& view) {
    std::vector<decltype(view(values[0]))> views;
    for (const T& value : values) views.push_back(view(value));
    return keep(std::move(views)).data();
}

unity_segment unity_result::view_of(const Segment& s) {
    const auto word = [](const Word& w) {
        return unity_word{w.text.c_str(), w.confidence, w.start_seconds, w.end_seconds};
    };
    const auto hypothesis = [&](const Output& o) {
        const Hypothesis& h = o.hypothesis;
        return unity_hypothesis{
            o.text.c_str(),       h.score,         h.stop_reason,         h.tokens.data(),
            h.step_scores.data(), h.tokens.size(), viewed(o.words, word), o.words.size()};
    };
    return {s.source.c_str(),
            s.start_seconds,
            s.end_seconds,
            s.language.c_str(),
            viewed(s.outputs, hypothesis),
            s.outputs.size(),
            s.no_speech_probability};
}

unity_speech unity_result::view_of(const Speech& s) {
    return {s.units.data(), s.units.size(), s.samples.data(), s.samples.size()};
}

unity_translation unity_result::view_of(const Translation& t) {
    const auto segment = [&](const Segment& s) { return view_of(s); };
    const auto language = [](const LanguageScore& s) {
        return unity_language_score{s.language.c_str(), s.probability};
    };
    const auto c_string = [](const std::string& text) { return text.c_str(); };
    return {t.text.c_str(),
            t.score,
            t.stop_reason,
            t.language.c_str(),
            t.source_language.c_str(),
            viewed(t.language_scores, language),
            t.language_scores.size(),
            viewed(t.segments, segment),
            t.segments.size(),
            viewed(t.warnings, c_string),
            t.warnings.size(),
            viewed(t.restored, c_string),
            t.restored.size(),
            t.speech ? &keep(view_of(*t.speech)) : nullptr};
}

void unity_result::check_items() const {
    const auto has_failed = [](const Item& item) { return item.error.has_value(); };
    const auto first = std::find_if(items.begin(), items.end(), has_failed);
    if (first == items.end()) return;
    if (items.size() == 1) throw Error(UNITY_ERROR_ITEMS, first->error->what());
    throw Error(UNITY_ERROR_ITEMS, concat(std::count_if(first, items.end(), has_failed), " of ",
                                          items.size(), " items failed, the first at index ",
                                          first - items.begin(), ": ", first->error->what()));
}

size_t unity_result_size(const unity_result* result) {
    return result ? result->items.size() : 0;
}

void unity_result_free(unity_result* result) {
    delete result;
}

unity_status unity_result_status(const unity_result* result, size_t index) {
    return guarded([&] {
        if (index >= unity_result_size(result)) bad_input("there is no item ", index);
        if (const auto& error = result->items[index].error) throw *error;
    });
}

#define DEFINE_GETTER(name, View)                                \
    const View* name(const unity_result* result, size_t index) { \
        if (index >= unity_result_size(result)) return nullptr;  \
        return std::any_cast<View>(&result->items[index].view);  \
    }

DEFINE_GETTER(unity_result_get, unity_translation)
DEFINE_GETTER(unity_result_array, unity_array)
DEFINE_GETTER(unity_result_span, unity_span)
DEFINE_GETTER(unity_result_language, unity_language)
DEFINE_GETTER(unity_result_text, unity_text)
DEFINE_GETTER(unity_result_score, unity_pair_score)
DEFINE_GETTER(unity_result_embedding, unity_embedding)
DEFINE_GETTER(unity_result_sound, unity_speech)
DEFINE_GETTER(unity_result_generation, unity_generation)
