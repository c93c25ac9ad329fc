#include "text/term_index.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/unicode.h"
#include "text/letter_case.h"
#include "text/normal_forms.h"
#include "text/word_matching.h"

namespace unity {
namespace {

// No term runs across a tab or a line break, as no sentence does.
bool is_word_space(char32_t c) {
    return is_space(c) && !is_one_of(c, U"\t\n\v\f\r\x85\u2028\u2029");
}

bool is_word_edge(View text, size_t position) {
    if (position == 0 || position == text.size()) return true;
    if (run_together(text[position - 1], text[position])) return false;
    return grapheme_length(text.substr(position - 1, 2)) == 1;
}

char32_t plain(char32_t c) {
    if (c == U'’') return '\'';
    if (c == U'ς') return U'σ';  // The two share a capital.
    return is_word_space(c) ? ' ' : c;
}

bool repeats_space(View text, size_t position) {
    return position > 0 && is_word_space(text[position]) && is_word_space(text[position - 1]);
}

// With one plain space for each run of spaces.
std::u32string plain(View text) {
    std::u32string result;
    result.reserve(text.size());
    for (size_t i = 0; i < text.size(); ++i) {
        if (!repeats_space(text, i)) result += plain(text[i]);
    }
    return result;
}

size_t count_capitals(View text) {
    return std::count_if(text.begin(), text.end(), [](char32_t c) { return lower_case(c) != c; });
}

// The two must be the same in lower case.
bool has_capitals_of(View term, View text) {
    const auto agrees = [](char32_t in_term, char32_t in_text) {
        return in_term == in_text || lower_case(in_term) == in_term;
    };
    return std::equal(term.begin(), term.end(), text.begin(), agrees);
}

void check_term(View term) {
    if (term.empty()) bad_input("a term must not be blank");
    if (term.size() > TermIndex::max_length) {
        bad_input("a term may have at most ", TermIndex::max_length,
                  " characters, but the one that starts '", to_utf8(term.substr(0, 20)), "' has ",
                  term.size());
    }
    const auto is_break = [](char32_t c) { return is_space(c) && !is_word_space(c); };
    if (const auto found = std::find_if(term.begin(), term.end(), is_break); found != term.end()) {
        bad_input("a term has a tab or a line break after '",
                  to_utf8(term.substr(0, found - term.begin())), "'");
    }
}

}  // namespace

TermIndex::TermIndex(const std::vector<std::u32string>& terms, Capitals capitals)
    : capitals_(capitals) {
    entries_.reserve(terms.size());
    for (size_t id = 0; id < terms.size(); ++id) {
        const View term = trimmed(terms[id]);
        check_term(term);
        add(term, id);
        if (std::all_of(term.begin(), term.end(), [](char32_t c) { return c < 0x80; })) continue;
        const std::u32string decomposed = decompose(term, Equivalence::canonical);
        const std::u32string composed = compose(decomposed);
        if (decomposed != term) add(decomposed, id);
        if (composed != term && composed != decomposed) add(composed, id);
    }
    std::sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) {
        if (const int order = a.key.compare(b.key)) return order < 0;
        return std::make_tuple(count_capitals(a.spelling), View(a.spelling), a.id) <
               std::make_tuple(count_capitals(b.spelling), View(b.spelling), b.id);
    });
}

std::vector<TermIndex::Match> TermIndex::matches_at(View text, size_t start) const {
    std::vector<Match> found;
    if (entries_.empty() || !is_word_edge(text, start)) return found;
    // The entries from `first` to `last` go on after the `depth` characters that were read.
    auto first = entries_.begin(), last = entries_.end();
    size_t depth = 0;
    for (size_t i = start; i < text.size() && first != last; ++i) {
        if (i > start && repeats_space(text, i)) continue;
        const char32_t c = lower_case(plain(text[i]));
        first = std::partition_point(first, last, [&](const Entry& e) { return e.key[depth] < c; });
        last = std::partition_point(first, last, [&](const Entry& e) { return e.key[depth] == c; });
        ++depth;
        for (; first != last && first->key.size() == depth; ++first) {
            if (!is_word_edge(text, i + 1)) continue;
            if (capitals_ == Capitals::ignored ||
                has_capitals_of(first->spelling, plain(text.substr(start, i + 1 - start)))) {
                found.push_back({i + 1, first->id});
            }
        }
    }
    std::reverse(found.begin(), found.end());
    return found;
}

std::vector<std::pair<size_t, size_t>> TermIndex::repeats() const {
    std::vector<std::pair<size_t, size_t>> ids;
    for (size_t i = 1; i < entries_.size(); ++i) {
        const Entry &before = entries_[i - 1], &entry = entries_[i];
        if (before.spelling == entry.spelling) ids.emplace_back(before.id, entry.id);
    }
    return ids;
}

void TermIndex::add(View term, size_t id) {
    std::u32string spelling = plain(term), key = spelling;
    std::transform(key.begin(), key.end(), key.begin(), lower_case);
    entries_.push_back({std::move(key), std::move(spelling), id});
}

View trimmed(View text) {
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    return text;
}

bool run_together(char32_t before, char32_t after) {
    return is_word_character(before) && is_word_character(after) && !is_unspaced(before) &&
           !is_unspaced(after);
}

}  // namespace unity
