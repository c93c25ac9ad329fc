#include "text/letter_case.h"

#include <algorithm>
#include <cstdint>

#include "base/unicode.h"
#include "text/normal_forms.h"
#include "text/scripts.h"

namespace unity {
namespace {

// Every `step`-th character from `first` to `last` has its lower case `distance` further on.
struct CaseRun {
    char32_t first, last;
    uint32_t step;
    int32_t distance;

    bool has(char32_t c) const { return c >= first && c <= last && (c - first) % step == 0; }
};

#include "text/letter_case.inc"

// In these, I is the capital of ı, and İ that of i.
bool has_dotless_i(std::string_view language) {
    const std::string_view code = language.substr(0, 3);
    return code == "tur" || code == "azj" || code == "crh";
}

// Of several capitals, such as K and the sign for kelvin, the letter comes first in Unicode.
char32_t upper_case(char32_t c) {
    const char32_t small = lower_case(c);
    for (const CaseRun& run : case_runs) {
        const char32_t capital = small - run.distance;
        if (run.has(capital) && is_upper_case(capital)) return capital;
    }
    return c;
}

// Greek capitals go without the accent.
std::u32string greek_capital(char32_t c) {
    std::u32string parts = decompose({&c, 1}, Equivalence::canonical);
    parts.erase(std::remove(parts.begin(), parts.end(), U'\u0301'), parts.end());
    parts[0] = upper_case(parts[0]);
    return compose(parts);
}

}  // namespace

char32_t lower_case(char32_t c) {
    if (c < 0x80) return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
    const auto run = std::partition_point(std::begin(case_runs), std::end(case_runs),
                                          [&](const CaseRun& each) { return each.last < c; });
    return run != std::end(case_runs) && run->has(c) ? c + run->distance : c;
}

std::u32string in_lower_case(std::u32string_view text, std::string_view language) {
    std::u32string result(text);
    for (size_t i = 0; i < text.size(); ++i) {
        const bool ends_word = i > 0 && (i + 1 == text.size() || !is_letter(text[i + 1]));
        if (text[i] == 'I' && has_dotless_i(language)) {
            result[i] = U'ı';
        } else if (text[i] == U'Σ' && ends_word) {
            result[i] = U'ς';
        } else if (is_upper_case(text[i])) {
            result[i] = lower_case(text[i]);
        }
    }
    return result;
}

std::u32string in_capitals(std::u32string_view text, std::string_view language) {
    std::u32string result;
    for (const char32_t c : text) {
        if (c == U'ß') {
            result += U"SS";
        } else if (c == 'i' && has_dotless_i(language)) {
            result += U'İ';
        } else if (scripts::is_greek(c) && is_letter(c)) {
            result += greek_capital(c);
        } else {
            result += scripts::is_small(c) && c != U'µ' ? upper_case(c) : c;
        }
    }
    return result;
}

}  // namespace unity
