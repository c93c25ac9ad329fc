#include "text/normalizers.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/unicode.h"
#include "text/character_map.h"
#include "text/normal_forms.h"

namespace unity {
namespace {

using Text = std::u32string_view;

constexpr size_t no_match = 0;

// A regular expression that matches from the start of a run of characters.
struct RunPattern {
    bool (*is_in_run)(char32_t);
    // Given the longest run from `start` to `end`, returns where the match ends, or `no_match`.
    size_t (*match_end)(Text text, size_t start, size_t end);
};

bool is_plain_space(char32_t c) {
    return c == ' ';
}

size_t any_run(Text, size_t, size_t end) {
    return end;
}

size_t run_of_several(Text, size_t start, size_t end) {
    return end - start >= 2 ? end : no_match;
}

size_t run_and_word_marker(Text text, size_t, size_t end) {
    return end < text.size() && is_word_marker(text[end]) ? end + 1 : no_match;
}

size_t run_that_fills_a_line(Text text, size_t start, size_t end) {
    const bool starts_line = start == 0 || text[start - 1] == '\n';
    const bool ends_line = end == text.size() || text[end] == '\n';
    return starts_line && ends_line ? end : no_match;
}

// Those that transformers writes. `converter/huggingface/pipeline.py` refuses any other.
const std::map<std::string_view, RunPattern> run_patterns = {
    {" {2,}", {is_plain_space, run_of_several}},
    {" +\u2581", {is_plain_space, run_and_word_marker}},
    {"^\u2581+$", {is_word_marker, run_that_fills_a_line}},
    {"\\s+", {is_space, any_run}},
};

std::u32string replace_runs(Text text, const RunPattern& pattern, Text replacement) {
    std::u32string result;
    for (size_t start = 0; start < text.size();) {
        size_t end = start;
        while (end < text.size() && pattern.is_in_run(text[end])) ++end;
        const size_t match_end = end > start ? pattern.match_end(text, start, end) : no_match;
        if (match_end == no_match) {
            end = std::max(end, start + 1);
            result += text.substr(start, end - start);
            start = end;
        } else {
            result += replacement;
            start = match_end;
        }
    }
    return result;
}

std::u32string replace_all(Text text, Text old, Text replacement) {
    std::u32string result;
    for (size_t found; (found = text.find(old)) != Text::npos;) {
        result.append(text.substr(0, found)).append(replacement);
        text.remove_prefix(found + old.size());
    }
    return result.append(text);
}

Normalizer normal_form(Equivalence equivalence, bool is_composed) {
    return [=](Text text) {
        const std::u32string decomposed = decompose(text, equivalence);
        return is_composed ? compose(decomposed) : decomposed;
    };
}

std::u32string strip_left(Text text) {
    return {std::find_if_not(text.begin(), text.end(), is_space), text.end()};
}

std::u32string strip_right(Text text) {
    return {text.begin(), std::find_if_not(text.rbegin(), text.rend(), is_space).base()};
}

}  // namespace

Normalizer make_normalizer(const PipelineStep& step) {
    if (step.name == "nfd") return normal_form(Equivalence::canonical, false);
    if (step.name == "nfc") return normal_form(Equivalence::canonical, true);
    if (step.name == "nfkd") return normal_form(Equivalence::compatibility, false);
    if (step.name == "nfkc") return normal_form(Equivalence::compatibility, true);
    if (step.name == "strip_left") return strip_left;
    if (step.name == "strip_right") return strip_right;
    if (step.name == "precompiled") {
        return [map = CharacterMap(step.text)](Text text) { return map.apply(text); };
    }
    if (step.name == "replace" && !step.argument.empty()) {
        return [old = to_code_points(step.argument), replacement = to_code_points(step.text)](
                   Text text) { return replace_all(text, old, replacement); };
    }
    if (step.name == "replace_pattern" && run_patterns.count(step.argument)) {
        return [pattern = run_patterns.at(step.argument), replacement = to_code_points(step.text)](
                   Text text) { return replace_runs(text, pattern, replacement); };
    }
    return nullptr;
}

}  // namespace unity
