#include "text/word_lists.h"

#include <algorithm>
#include <unordered_map>

namespace unity {
namespace {

struct WordList {
    std::string_view language;  // Empty if the list holds in every language.
    WordKind kind;
    std::u32string_view words;  // Each is followed by a space.
};

#include "text/word_lists.inc"

using Index = std::unordered_multimap<std::u32string_view, const WordList*>;

Index index_by_word() {
    Index index;
    for (const WordList& list : word_lists) {
        for (std::u32string_view rest = list.words; !rest.empty();) {
            const size_t length = rest.find(' ');
            index.emplace(rest.substr(0, length), &list);
            rest.remove_prefix(length + 1);
        }
    }
    return index;
}

}  // namespace

WordLists::WordLists(std::string_view language) : code_(language.substr(0, language.find('_'))) {}

bool WordLists::has(WordKind kind, std::u32string_view word) const {
    static const Index index = index_by_word();
    const auto [first, last] = index.equal_range(word);
    for (auto entry = first; entry != last; ++entry) {
        const WordList& list = *entry->second;
        if (list.kind == kind && (list.language.empty() || list.language == code_)) return true;
    }
    return false;
}

bool WordLists::has_own_abbreviations() const {
    return std::any_of(std::begin(word_lists), std::end(word_lists), [&](const WordList& list) {
        return !code_.empty() && list.language == code_ && list.kind != WordKind::starter;
    });
}

bool WordLists::writes_ordinals_with_a_dot() const {
    return code_.size() == 3 && ordinal_dot_languages.find(code_) != std::string_view::npos;
}

}  // namespace unity
