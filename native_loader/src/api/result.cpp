#include "api/result.h"

#include <algorithm>

using namespace unity;

namespace {

template <class View>
const View* item_of(const unity_result* result, size_t index) {
    if (index >= unity_result_size(result)) return nullptr;
    return std::any_cast<View>(&result->items[index].view);
}

}  // namespace

Failures unity::failures_of(const std::vector<std::string_view>& texts) {
    std::vector<size_t> sizes;
    for (const std::string_view text : texts) sizes.push_back(text.size());
    return Failures(std::move(sizes));
}

template <class T, class View>
auto unity_result::viewed(const std::vector<T>& values, const View& view) {
    std::vector<decltype(view(values[0]))> views;
    for (const T& value : values) views.push_back(view(value));
    return keep(std::move(views)).data();
}

unity_segment unity_result::view_of(const Segment& s) {
    const auto word = [](const Word& w) { return unity_word{w.text.c_str(), w.confidence}; };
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
            s.outputs.size()};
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

const unity_translation* unity_result_get(const unity_result* result, size_t index) {
    return item_of<unity_translation>(result, index);
}

const unity_array* unity_result_array(const unity_result* result, size_t index) {
    return item_of<unity_array>(result, index);
}

const unity_span* unity_result_span(const unity_result* result, size_t index) {
    return item_of<unity_span>(result, index);
}

const unity_language* unity_result_language(const unity_result* result, size_t index) {
    return item_of<unity_language>(result, index);
}

const unity_text* unity_result_text(const unity_result* result, size_t index) {
    return item_of<unity_text>(result, index);
}

const unity_pair_score* unity_result_score(const unity_result* result, size_t index) {
    return item_of<unity_pair_score>(result, index);
}

const unity_embedding* unity_result_embedding(const unity_result* result, size_t index) {
    return item_of<unity_embedding>(result, index);
}

const unity_speech* unity_result_sound(const unity_result* result, size_t index) {
    return item_of<unity_speech>(result, index);
}

const unity_generation* unity_result_generation(const unity_result* result, size_t index) {
    return item_of<unity_generation>(result, index);
}
