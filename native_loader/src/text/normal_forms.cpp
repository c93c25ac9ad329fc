#include "text/normal_forms.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>

namespace unity {
namespace {

struct CombiningClass {
    char32_t mark;
    int number;
};

struct Composition {
    char32_t first, second, whole;
};

#include "text/normal_forms.inc"

// A Hangul syllable is a leading consonant, a vowel, and a trailing consonant that may be none.
constexpr char32_t first_syllable = 0xac00, first_lead = 0x1100, first_vowel = 0x1161;
constexpr char32_t no_trail = 0x11a7;
constexpr char32_t num_leads = 19, num_vowels = 21, num_trails = 28;

bool is_among(char32_t c, char32_t first, char32_t count) {
    return c >= first && c < first + count;
}

bool is_syllable(char32_t c) {
    return is_among(c, first_syllable, num_leads * num_vowels * num_trails);
}

// 0 for a character that is not a combining mark.
int combining_class(char32_t c) {
    if (c < combining_classes[0].mark) return 0;
    const auto* found =
        std::partition_point(std::begin(combining_classes), std::end(combining_classes),
                             [&](const CombiningClass& each) { return each.mark < c; });
    return found != std::end(combining_classes) && found->mark == c ? found->number : 0;
}

using Decompositions = std::unordered_map<char32_t, std::u32string_view>;

template <size_t size>
Decompositions index_decompositions(const char32_t (&table)[size]) {
    Decompositions index;
    for (const char32_t* entry = table; entry < table + size;) {
        const std::u32string_view parts = entry + 1;
        index.emplace(*entry, parts);
        entry += parts.size() + 2;
    }
    return index;
}

// Empty if `c` does not decompose.
std::u32string_view parts_of(char32_t c, Equivalence equivalence) {
    static const Decompositions canonical = index_decompositions(canonical_decompositions);
    static const Decompositions compatible = index_decompositions(compatibility_decompositions);
    if (const auto found = canonical.find(c); found != canonical.end()) return found->second;
    if (equivalence == Equivalence::canonical) return {};
    const auto found = compatible.find(c);
    return found == compatible.end() ? std::u32string_view() : found->second;
}

void append_decomposed(char32_t c, Equivalence equivalence, std::u32string& result) {
    if (is_syllable(c)) {
        const char32_t index = c - first_syllable;
        result += first_lead + index / num_trails / num_vowels;
        result += first_vowel + index / num_trails % num_vowels;
        if (index % num_trails) result += no_trail + index % num_trails;
        return;
    }
    const std::u32string_view parts = parts_of(c, equivalence);
    if (parts.empty()) result += c;
    for (const char32_t part : parts) append_decomposed(part, equivalence, result);
}

std::optional<char32_t> composite_of(char32_t first, char32_t second) {
    if (is_among(first, first_lead, num_leads) && is_among(second, first_vowel, num_vowels)) {
        const char32_t pair = (first - first_lead) * num_vowels + (second - first_vowel);
        return first_syllable + pair * num_trails;
    }
    const bool lacks_trail = is_syllable(first) && (first - first_syllable) % num_trails == 0;
    if (lacks_trail && is_among(second, no_trail + 1, num_trails - 1)) {
        return first + (second - no_trail);
    }
    static const auto by_parts = [] {
        std::map<std::pair<char32_t, char32_t>, char32_t> index;
        for (const Composition& each : compositions) index[{each.first, each.second}] = each.whole;
        return index;
    }();
    const auto found = by_parts.find({first, second});
    return found == by_parts.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::u32string decompose(std::u32string_view text, Equivalence equivalence) {
    std::u32string result;
    for (const char32_t c : text) append_decomposed(c, equivalence, result);
    // Each run of marks is sorted by class.
    for (auto run_end = result.begin(); run_end != result.end();) {
        const auto run = std::find_if(run_end, result.end(), combining_class);
        run_end = std::find_if_not(run, result.end(), combining_class);
        std::stable_sort(run, run_end, [](char32_t a, char32_t b) {
            return combining_class(a) < combining_class(b);
        });
    }
    return result;
}

std::u32string compose(std::u32string_view decomposed) {
    std::u32string result;
    std::optional<size_t> base;  // Where the last character that is not a mark stands.
    for (const char32_t c : decomposed) {
        // A mark reaches its base only past marks of lower classes.
        const bool reaches_base = base && (*base + 1 == result.size() ||
                                           combining_class(result.back()) < combining_class(c));
        if (const auto composite = reaches_base ? composite_of(result[*base], c) : std::nullopt) {
            result[*base] = *composite;
            continue;
        }
        if (combining_class(c) == 0) base = result.size();
        result += c;
    }
    return result;
}

}  // namespace unity
