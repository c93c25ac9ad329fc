#include "text/full_stops.h"

#include <algorithm>
#include <string>

#include "base/unicode.h"
#include "text/reader.h"
#include "text/scripts.h"

namespace unity {
namespace {

using namespace scripts;

// No search goes further than this, which keeps the time linear.
constexpr size_t longest_word = 32;

template <typename Predicate>
bool all_are(View word, Predicate predicate) {
    return !word.empty() && std::all_of(word.begin(), word.end(), predicate);
}

View first_word(View text) {
    return Reader(text.substr(0, longest_word)).take_while(is_word_character);
}

// The words around a dot.
struct Neighbours {
    Neighbours(View before, View after) : last(last_word(before)), next(first_word(after)) {
        View earlier = before.substr(0, before.size() - last.size());
        is_first = earlier.size() < 4 && std::none_of(earlier.begin(), earlier.end(), is_letter);
        if (!earlier.empty() && is_space(earlier.back())) {
            previous = last_word(earlier.substr(0, earlier.size() - 1));
        }
        follows_dot = earlier.size() >= 2 && earlier[earlier.size() - 2] == '.';
        next_has_dot = after.substr(next.size(), 1) == U".";
    }

    View previous;  // Empty unless one space parts it from the last.
    View last;
    View next;
    bool is_first;     // Whether the last word starts the sentence.
    bool follows_dot;  // Whether the word before the last has a dot too.
    bool next_has_dot;
};

std::u32string capitalised(View word) {
    std::u32string result(word);
    if (!result.empty() && is_between(result[0], 'a', 'z')) result[0] -= 'a' - 'A';
    return result;
}

// Most lists have a word in lower case only. This covers the alphabets that have lists.
std::u32string uncapitalised(View word) {
    std::u32string result(word);
    const char32_t c = result.empty() ? 0 : result[0];
    if (is_between(c, 'A', 'Z') || is_between(c, U'А', U'Я')) result[0] += 'a' - 'A';
    return result;
}

bool is_in_lists(View word, WordKind weakest, const WordLists& lists) {
    // An elided article is no part of it: "l'art. 5".
    const size_t apostrophe = word.find_first_of(U"'’");
    if (apostrophe != View::npos && word.size() - apostrophe > 3)
        word.remove_prefix(apostrophe + 1);
    for (const WordKind kind :
         {WordKind::before_name, WordKind::before_lower_case, WordKind::before_number}) {
        if (lists.has(kind, word) || lists.has(kind, uncapitalised(word))) return true;
        if (kind == weakest) break;
    }
    return false;
}

// "U.S", "e.g", "Ph.D" or "यू.एस", but not "example.com" or "3.5".
bool is_dotted_acronym(View word, const WordLists& lists) {
    const size_t dot = word.rfind('.');
    if (dot == View::npos) return false;
    const View part = word.substr(dot + 1);
    if (is_number(part[0])) return false;
    if (lists.has(WordKind::before_name, part)) return true;
    if (is_caseless(part[0])) return part.size() <= 3;
    return part.size() == 1 || (part.size() == 2 && dot <= 3);
}

// "Mr", "Dkt" and "np" cannot be words, whatever the language.
bool lacks_vowels(View word) {
    const auto is_consonant = [](char32_t c) { return is_one_of(c, U"bcdfghjklmnpqrstvwxz"); };
    return word.size() <= 3 && all_are(uncapitalised(word), is_consonant);
}

bool is_initial(View word) {
    // Doubling makes a plural: "EE. UU."
    if (word.size() == 2 && word[0] == word[1] && !is_one_of(word[0], U"IX")) {
        return is_upper_case(word[0]);
    }
    if (word.empty() || grapheme_length(word) != word.size()) return false;
    if (is_upper_case(word[0])) return true;
    // Where a letter is a syllable, it is often a whole word. So is waw, "was" in Pashto.
    const char32_t c = word[0];
    const bool is_syllable = is_indic(c) || is_hangul(c) || is_han_or_kana(c);
    return word.size() == 1 && is_caseless(c) && !is_syllable && c != U'و';
}

bool is_short_number(View word) {
    return word.size() <= 2 && all_are(word, is_number);
}

bool is_roman_number(View word) {
    return all_are(word, [](char32_t c) { return is_one_of(c, U"IVX"); });
}

// Whether a number before a capital is an ordinal, as in "12. Mai" and "der 3. Platz".
bool is_ordinal(const Neighbours& words, const WordLists& lists) {
    const bool is_roman = is_roman_number(words.last);
    if (words.last.size() > (is_roman ? 5 : 3)) return false;
    if (!is_roman && !all_are(words.last, is_number)) return false;
    if (lists.has(WordKind::month, words.next)) return true;
    if (lists.has(WordKind::starter, words.next)) return false;
    if (lists.has_capitals_after_ordinals()) return true;
    if (is_roman) return lists.writes_ordinals_with_a_dot();
    // German matters most here, as its nouns have capitals. Its articles give it away.
    const std::u32string previous = capitalised(words.previous);
    return lists.may_be_any_language() && !lists.has(WordKind::starter, previous) &&
           WordLists("deu").has(WordKind::starter, previous);
}

bool ends_before_capital(const Neighbours& words, const WordLists& lists) {
    const View word = words.last;
    const bool starter_follows = !words.next_has_dot && lists.has(WordKind::starter, words.next);
    const bool follows_small_word = !words.previous.empty() && is_small(words.previous[0]);
    const bool follows_number = !words.previous.empty() && is_number(words.previous.back());
    if (is_ordinal(words, lists)) return false;
    if (word == U"I" && follows_small_word && lists.may_be_any_language()) {
        return !(words.next_has_dot && is_initial(words.next));
    }
    if (is_initial(word)) {
        // Other languages' articles also start names: "M. Le Pen".
        return !words.is_first && starter_follows &&
               WordLists("").has(WordKind::starter, words.next);
    }
    if (is_dotted_acronym(word, lists)) {
        // A small one introduces what follows ("e.g. The Hobbit"), unless it is a unit ("5 p.m.").
        return is_small(word[0]) && !follows_number ? false : starter_follows;
    }
    const bool is_title = !is_small(word[0]);
    // Some lists have a title with its capital only, though it also goes without: "il sig. Rossi".
    const bool is_small_title = lists.has(WordKind::before_lower_case, word) &&
                                lists.has(WordKind::before_name, capitalised(word));
    if (!is_in_lists(word, WordKind::before_name, lists) && !is_small_title &&
        !lacks_vowels(word)) {
        return true;
    }
    // A title comes before a name ("Dr. No"), unless it is the end of one ("Main St. The").
    if (is_title) {
        return starter_follows && !words.previous.empty() && is_capital(words.previous[0]);
    }
    // After a number it is a unit, which a name does not follow: "2018 г. Москва".
    return starter_follows || follows_number;
}

bool ends_before_caseless(const Neighbours& words, const WordLists& lists) {
    const View word = words.last;
    if (is_initial(word) || is_dotted_acronym(word, lists)) return false;
    if (lists.has(WordKind::before_name, word) || lacks_vowels(word)) return false;
    // One syllable at the start of a sentence is a title.
    if (words.is_first && is_indic(word[0]) && grapheme_length(word) == word.size()) return false;
    // An unlisted initial, in a row of them.
    const bool is_short = word.size() <= 2 && is_caseless(word[0]);
    return !(is_short && words.next_has_dot && lists.has(WordKind::before_name, words.next));
}

bool is_abbreviation(View word, WordKind weakest, const WordLists& lists) {
    return is_initial(word) || is_dotted_acronym(word, lists) || lacks_vowels(word) ||
           is_in_lists(word, weakest, lists);
}

bool ends_before_lower_case(const Neighbours& words, bool uses_capitals, const WordLists& lists) {
    const View word = words.last;
    if (is_abbreviation(word, WordKind::before_lower_case, lists)) return false;
    if (is_number(word.back())) {
        return !uses_capitals && word.size() > 2 && !lists.writes_ordinals_with_a_dot();
    }
    if (is_caseless(word[0])) return true;
    if (!uses_capitals) return word.size() >= 2;
    // Where a capital was to be expected, a short word is more likely an unlisted abbreviation,
    // above all in a language that abbreviates enough to have a list.
    if (word.size() < 4 || is_roman_number(word)) return false;
    if (word.size() >= 7 || lists.has(WordKind::starter, capitalised(words.next))) return true;
    return !lists.may_be_any_language() && !lists.has_own_abbreviations();
}

bool ends_before_number(const Neighbours& words, const WordLists& lists) {
    if (is_short_number(words.last)) {
        // The day and the month of "12. 5. 2018".
        const bool is_day = is_short_number(words.next) && words.next_has_dot;
        return !(is_day || words.follows_dot || lists.writes_ordinals_with_a_dot());
    }
    return !is_abbreviation(words.last, WordKind::before_number, lists);
}

// Thai ends only abbreviations with a dot.
bool is_never_a_stop(View word) {
    return is_thai(word.back());
}

}  // namespace

View last_word(View text) {
    size_t start = text.size();
    for (; start > 0 && text.size() - start < longest_word; --start) {
        const char32_t c = text[start - 1];
        if (is_word_character(c)) {
            // Unspaced scripts run straight into a foreign word.
            if (is_caseless(c) && start < text.size() && is_capital(text[start])) break;
            continue;
        }
        const bool is_inside = start > 1 && start < text.size() &&
                               is_word_character(text[start - 2]) && is_word_character(text[start]);
        if (!is_inside) break;
        if (c != '.' && !(is_one_of(c, U"'’‘-–:,/") && !is_capital(text[start]))) break;
    }
    return text.substr(start);
}

bool spaced_dot_ends_sentence(View before, View after, const WordLists& lists) {
    const Neighbours words(before, after);
    const char32_t next = after[0];
    if (words.last.empty()) return !is_small(next) || starts_in_lower_case(before);
    if (is_never_a_stop(words.last)) return false;
    const bool is_numeral = is_number(words.last[0]) || is_roman_number(words.last);
    if (words.is_first && is_numeral && !is_small(words.last.back()))
        return false;  // It numbers an item in a list.
    if (is_number(next)) return ends_before_number(words, lists);
    // "iPhone" and Zulu's "uJuma" start a sentence as they are.
    if (is_capital(next) || (words.next.size() > 1 && is_capital(words.next[1]))) {
        return ends_before_capital(words, lists);
    }
    if (is_small(next)) return ends_before_lower_case(words, !starts_in_lower_case(before), lists);
    return ends_before_caseless(words, lists);
}

bool joined_dot_ends_sentence(View before, View after, const WordLists& lists) {
    const Neighbours words(before, after);
    const View word = words.last;
    if (word.empty() || is_small(after[0]) || is_never_a_stop(word)) return false;
    if (is_han_or_kana(word.back()) || is_hangul(word.back())) return true;
    if (word.find('.') != View::npos || is_abbreviation(word, WordKind::before_name, lists)) {
        return false;
    }
    if (is_caseless(word.back())) {
        // Short parts on both sides make an acronym.
        const size_t long_word = is_indic(word.back()) ? 5 : 4;
        return word.size() >= long_word ||
               (words.next.size() >= long_word && !words.previous.empty());
    }
    if (!is_capital(after[0]) || words.previous.empty() || is_ordinal(words, lists)) return false;
    if (after[0] == object_replacement) return true;

    // What remains is "sing.The cat", or a name in code such as "ASP.NET" and "file.Name".
    const auto is_plain = [](View part) {
        return std::none_of(part.begin() + 1, part.end(),
                            [](char32_t c) { return is_capital(c) || c == '_' || c == '/'; });
    };
    const View rest = after.substr(words.next.size());
    if (!is_plain(word) || !is_plain(words.next)) return false;
    if (rest.empty() || !(is_space(rest[0]) || is_one_of(rest[0], U",'’"))) return false;
    if (lists.has(WordKind::starter, words.next)) return true;
    const View second_word = first_word(rest.substr(1));
    return !second_word.empty() && !lists.has(WordKind::starter, capitalised(second_word));
}

bool starts_with_starter(View text, const WordLists& lists) {
    return lists.has(WordKind::starter, first_word(text));
}

bool starts_in_lower_case(View sentence) {
    for (const char32_t c : sentence.substr(0, longest_word)) {
        if (is_letter(c) || is_capital(c)) return is_small(c);
    }
    return false;
}

}  // namespace unity
