#include "text/term_index.h"

#include <algorithm>

#include "base/error.h"
#include "base/unicode.h"
#include "text/normal_forms.h"
#include "text/word_matching.h"

namespace unity {
namespace {

using View = std::u32string_view;

// Every `step`-th character from `first` to `last` has its lower case `distance` further on.
struct CaseRun {
    char32_t first, last;
    uint32_t step;
    int32_t distance;
};

#include "text/letter_case.inc"

char32_t lower_case(char32_t c) {
    const auto run = std::partition_point(std::begin(case_runs), std::end(case_runs),
                                          [&](const CaseRun& each) { return each.last < c; });
    if (run == std::end(case_runs) || c < run->first || (c - run->first) % run->step) return c;
    return c + run->distance;
}

// No term runs across a tab or a line break, as no sentence does.
bool is_word_space(char32_t c) {
    return is_space(c) && !is_one_of(c, U"\t\n\v\f\r\x85\u2028\u2029");
}

bool is_word_edge(View text, size_t position) {
    if (position == 0 || position == text.size()) return true;
    if (run_together(text[position - 1], text[position])) return false;
    return grapheme_length(text.substr(position - 1, 2)) == 1;
}

}  // namespace

size_t TermIndex::add(View given, FirstLetter first_letter, size_t id) {
    const View term = trimmed(given);
    if (term.empty()) bad_input("a term must not be blank");
    if (term.size() > max_length) {
        bad_input("a term may have at most ", max_length, " characters, but the one that starts '",
                  to_utf8(term.substr(0, 20)), "' has ", term.size());
    }
    const auto is_break = [](char32_t c) { return is_space(c) && !is_word_space(c); };
    if (const auto found = std::find_if(term.begin(), term.end(), is_break); found != term.end()) {
        bad_input("a term has a tab or a line break after '",
                  to_utf8(term.substr(0, found - term.begin())), "'");
    }
    const Node root = first_letter == FirstLetter::as_given ? exact_root : caseless_root;
    const std::u32string decomposed = decompose(term, Equivalence::canonical);
    const size_t known_id = add_spelling(compose(decomposed), root, id);
    add_spelling(decomposed, root, known_id);
    add_spelling(term, root, known_id);
    return known_id;
}

std::vector<TermIndex::Match> TermIndex::matches_at(View text, size_t start) const {
    std::vector<Match> found;
    if (!is_word_edge(text, start)) return found;
    find(text, start, exact_root, found);
    find(text, start, caseless_root, found);
    std::stable_sort(found.begin(), found.end(),
                     [](const Match& a, const Match& b) { return a.end > b.end; });
    return found;
}

char32_t TermIndex::spelling_after(Node node, char32_t c) {
    if (is_word_space(c)) return ' ';
    if (c == U'’') return '\'';
    return node == caseless_root ? lower_case(c) : c;
}

size_t TermIndex::add_spelling(View term, Node root, size_t id) {
    Node node = root;
    for (size_t i = 0; i < term.size(); ++i) {
        if (i > 0 && is_word_space(term[i - 1]) && is_word_space(term[i])) continue;
        const Node unused = caseless_root + 1 + children_.size();
        node = children_.emplace(edge(node, spelling_after(node, term[i])), unused).first->second;
    }
    return ids_.emplace(node, id).first->second;
}

void TermIndex::find(View text, size_t start, Node root, std::vector<Match>& found) const {
    Node node = root;
    for (size_t i = start; i < text.size(); ++i) {
        if (i > start && is_word_space(text[i - 1]) && is_word_space(text[i])) continue;
        const auto child = children_.find(edge(node, spelling_after(node, text[i])));
        if (child == children_.end()) return;
        node = child->second;
        const auto id = ids_.find(node);
        if (id != ids_.end() && is_word_edge(text, i + 1)) found.push_back({i + 1, id->second});
    }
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
