#include "text/sentences.h"

#include <algorithm>
#include <unordered_set>

#include "base/unicode.h"
#include "text/full_stops.h"
#include "text/scripts.h"
#include "text/unpunctuated.h"
#include "text/word_lists.h"

namespace unity {
namespace {

using namespace scripts;

constexpr View line_breaks = U"\n\r\u2028\u2029";
constexpr View tibetan_shads = U"།༎༏༐༑༔";
// The full stops of scripts that keep the dot for abbreviations, and what is typed for them.
constexpr View own_stops = U"।|৷۔።፡։:";

// No search around a stop goes further than this, which keeps the time linear.
constexpr size_t reach = 48;

enum class Stop {
    none,
    dot,       // Also ends abbreviations.
    ellipsis,  // Also marks a pause.
    weak,      // "?", "!" and their stand-ins, which also turn up in names and code.
    sure,      // A script's own stop, which needs no space after it.
};

// A run of stops, with the closing marks that follow it.
struct Ending {
    Stop stop;
    size_t start;
    size_t end;
    bool is_closed;  // By a quotation mark or a bracket.
    bool is_spaced;  // Whether a space or an invisible mark follows.
};

bool starts_word(char32_t c) {
    return is_letter(c) || is_number(c) || c == object_replacement;
}

// Tibetan also writes a shad between clauses, after the particles for "and", "if" and "but".
bool ends_in_tibetan_connective(View text) {
    constexpr char32_t syllable_end = U'་';
    if (text.back() == syllable_end) text.remove_suffix(1);
    for (const View particle : {U"་དང", U"་ན", U"་ནས", U"་ཏེ", U"་སྟེ", U"་ཞིང", U"་ཅིང", U"་ཀྱང"}) {
        if (text.substr(text.size() - std::min(text.size(), particle.size())) == particle) {
            return true;
        }
    }
    return false;
}

// Finds the sentences of one line, in order.
class LineSplitter {
  public:
    LineSplitter(View line, const WordLists& lists) : line_(line), lists_(lists) { survey_stops(); }

    void append_sentences(std::vector<View>& sentences) {
        start_ = skip(0, is_space);
        bool ends_in_stop = false;
        for (size_t i = start_; i < line_.size();) {
            if (stop_at(i) == Stop::none) {
                if (line_[i] == '"') is_in_quotes_ = !is_in_quotes_;
                ++i;
                continue;
            }
            const Ending ending = read_ending(i);
            i = ending.end;
            ends_in_stop = skip(i, is_space) == line_.size();
            if (ends_sentence(ending)) append_up_to(ending.end, true, sentences);
        }
        append_up_to(line_.size(), ends_in_stop, sentences);
    }

  private:
    // Returns 0 outside the line.
    char32_t at(size_t i) const { return i < line_.size() ? line_[i] : 0; }

    template <typename Predicate>
    size_t skip(size_t i, Predicate belongs) const {
        while (i < line_.size() && belongs(line_[i])) ++i;
        return i;
    }

    // Whether one of the last few words is in a script. The very last may be a foreign name.
    bool follows_script(size_t i, bool (*is_in_script)(char32_t)) const {
        const View recent = line_.substr(i - std::min(i, reach), std::min(i, reach));
        return std::count_if(recent.begin(), recent.end(), is_in_script) >= 2;
    }

    // Learns how this line's writer ends sentences.
    void survey_stops() {
        size_t num_own = 0, num_dots = 0;
        for (size_t i = 1; i < line_.size(); ++i) {
            const Stop stop = stop_at(i);
            if (stop != Stop::none && is_one_of(line_[i], own_stops)) {
                ++num_own;
                final_words_.insert(last_word(line_.substr(0, i)));
            }
            if (stop == Stop::dot && is_space(at(i + 1)) && line_[i - 1] > 0x7f &&
                !lists_.has(WordKind::before_name, last_word(line_.substr(0, i)))) {
                ++num_dots;
            }
        }
        prefers_own_stop_ = num_own > 0 && (num_dots <= 2 || num_own >= 3 * num_dots);
    }

    void append_up_to(size_t end, bool ends_in_stop, std::vector<View>& sentences) {
        View sentence = line_.substr(start_, end - start_);
        start_ = skip(end, is_space);
        while (!sentence.empty() && is_space(sentence.back())) sentence.remove_suffix(1);
        if (sentence.empty()) return;
        for (const View piece : split_unpunctuated(sentence, ends_in_stop)) {
            sentences.push_back(piece);
        }
    }

    Stop stop_at(size_t i) const {
        const char32_t c = at(i);
        switch (c) {
            case '?':
            case '!':
            case U'\u037e':  // The Greek question mark, which is nearly always typed as ";".
                return Stop::weak;
            case ';':
                return follows_script(i, is_greek) ? Stop::weak : Stop::none;
            case U'…':
                return Stop::ellipsis;
            case ':':   // Typed for Armenian "։", and for Ethiopic "፡".
            case U'፡':  // Two of these word spaces are typed for Ethiopic "።".
                if (is_one_of(at(i + 1), U":፡") || is_one_of(at(i - 1), U":፡")) {
                    return follows_script(i, is_ethiopic) ? Stop::sure : Stop::none;
                }
                return follows_script(i, is_armenian) ? Stop::weak : Stop::none;
            case '|':   // Typed for the danda, "।".
            case U'৷':  // A Bengali currency sign that looks the same.
                return follows_script(i, uses_danda) ? Stop::sure : Stop::none;
            case U'၊':  // Unicode counts it as a stop, but Burmese uses it as a comma.
                return Stop::none;
            case U'ཀ':  // The stems of these Tibetan letters stand for the shad after them.
            case U'ག':
                return is_space(at(i + 1)) ? Stop::sure : Stop::none;
        }
        if (is_full_stop(c)) return Stop::dot;
        return is_other_terminator(c) || is_one_of(c, tibetan_shads) ? Stop::sure : Stop::none;
    }

    // Whether the mark at `i`, which comes after a stop, closes something rather than opens it.
    bool closes(size_t i) const {
        const char32_t c = at(i);
        if (!is_quote_or_bracket(c) || is_opening_bracket(c)) return false;
        const bool follows_space = is_space(at(i - 1));
        const bool precedes_word = starts_word(at(i + 1));
        if (follows_space) {
            // French spaces its quotation marks, and careless typists do.
            if (precedes_word || is_initial_quote(c) || c == '\'') return false;
            return c != '"' || (is_in_quotes_ && (is_space(at(i + 1)) || at(i + 1) == 0));
        }
        if (!precedes_word || is_hangul(at(i + 1))) return true;
        return c == '"' ? is_in_quotes_ : !is_initial_quote(c);
    }

    // Returns the length of a note's number, such as "[12]" or "²", or 0 if none is at `i`.
    size_t footnote_length(size_t i) const {
        if (is_one_of(at(i), U"⁰¹²³⁴⁵⁶⁷⁸⁹")) return 1;
        if (at(i) != '[') return 0;
        const size_t length = line_.substr(i, 6).find(']');
        return length == View::npos ? 0 : length + 1;
    }

    Ending read_ending(size_t start) {
        Ending ending{stop_at(start), start, start + 1, false, false};
        int num_dots = 0;  // After the first. Two dots are a slip, and three an ellipsis.
        while (true) {
            const size_t i = skip(ending.end, is_space);
            const bool is_adjacent = i == ending.end;
            const Stop stop = is_letter(at(i)) ? Stop::none : stop_at(i);
            // After a space, a dot may start a word: ".NET".
            const bool starts_name = !is_adjacent && stop == Stop::dot && starts_word(at(i + 1));
            size_t length = 1;
            if (stop != Stop::none && !starts_name) {
                const bool is_third_dot =
                    stop == Stop::dot && ++num_dots == 2 && ending.stop == Stop::dot;
                ending.stop = is_third_dot ? Stop::ellipsis : std::max(ending.stop, stop);
                // In `"Why?".`, the sentence goes on to a stop of its own.
                ending.is_closed = false;
            } else if (closes(i)) {
                if (at(i) == '"') is_in_quotes_ = false;
                ending.is_closed = true;
            } else if (is_format_mark(at(i))) {
                ending.is_spaced = true;
            } else {
                length = is_adjacent ? footnote_length(i) : 0;
                ending.is_spaced |= !is_adjacent;
                if (length == 0) return ending;
            }
            ending.end = i + length;
        }
    }

    // Whether the words from `i` to the next stop are as few as in "he said."
    bool is_attribution(size_t i) const {
        const size_t longest = is_han_or_kana(at(i)) ? 6 : 24;
        for (size_t end = i; end < i + longest; ++end) {
            if (is_quote_or_bracket(at(end))) return false;
            if (stop_at(end) != Stop::none) return true;
        }
        return false;
    }

    // Whether the sentence goes on after a quotation or an aside that has a stop of its own.
    bool continues_after_closer(const Ending& ending, size_t next) const {
        const char32_t c = at(next);
        if (is_small(c)) return ending.stop != Stop::dot || !starts_in_lower_case(sentence());
        if (is_capital(c)) {
            return ending.stop == Stop::weak && next == skip(ending.end, is_space) &&
                   !starts_with_starter(line_.substr(next), lists_) && is_attribution(next);
        }
        if (!is_caseless(c) || next != skip(ending.end, is_space)) return false;
        // Japanese and Korean join a particle to the quotation: 「…。」と, "…."라고.
        if (is_one_of(c, U"とっ") || (is_hangul(c) && !ending.is_spaced)) return true;
        return is_attribution(next);
    }

    // Whether a sure stop is inside a number, an acronym or Khmer's "etc.", "។ល។".
    bool is_inside_word(const Ending& ending) const {
        if (ending.is_spaced || ending.end != ending.start + 1) return false;
        const char32_t stop = at(ending.start);
        if (is_number(at(ending.start - 1)) && is_number(at(ending.end))) return stop != U'。';
        if (stop == U'។') return at(ending.end) == U'ល' && at(ending.end + 1) == stop;
        // Urdu also writes its stop between the letters of an acronym.
        return stop == U'۔' && line_.substr(ending.end, 4).find(stop) != View::npos;
    }

    View sentence() const { return line_.substr(start_); }

    bool ends_sentence(const Ending& ending) const {
        const size_t following = skip(ending.end, is_space);
        // Dashes, bullets, opening marks and emoji belong to the next sentence, if there is one.
        const size_t limit = std::min(line_.size(), following + reach);
        size_t next = following;
        while (next < limit && !starts_word(line_[next])) ++next;
        if (next == limit) return false;
        const bool follows_dash = is_one_of(at(following), U"-–—");
        if (is_sentence_continuer(at(following)) && !follows_dash) return false;

        View before = line_.substr(start_, ending.start - start_);
        const View opening = before.substr(0, reach);
        if (before.size() < reach && std::none_of(opening.begin(), opening.end(), starts_word)) {
            // Leading dots stand alone, unless they show that a sentence goes on: "... and so".
            return ending.is_spaced && is_capital(line_[next]);
        }
        for (int i = 0; i < 4 && is_format_mark(before.back()); ++i) before.remove_suffix(1);

        const char32_t c = at(next);
        if (ending.is_closed && continues_after_closer(ending, next)) return false;
        switch (ending.stop) {
            case Stop::sure:
                return !is_inside_word(ending) && !ends_in_tibetan_connective(before);
            case Stop::weak:
                if (!ending.is_spaced) {
                    if (last_word(before).find('/') != View::npos) return false;  // A query.
                    return is_caseless(c) || is_caseless(before.back()) ||
                           (is_capital(c) && !is_capital(at(next + 1)));
                }
                return !is_small(c) || starts_in_lower_case(before);
            case Stop::ellipsis:
                return ending.is_spaced && (is_capital(c) || (ending.is_closed && !is_small(c)));
            default:
                return dot_ends_sentence(ending, before, next);
        }
    }

    bool dot_ends_sentence(const Ending& ending, View before, size_t next) const {
        const View after = line_.substr(next);
        // Armenian's dot is a semicolon, and also comes before a quotation.
        if (is_armenian(before.back()) && !ending.is_closed) {
            const bool word_follows = next == skip(ending.end, is_space);
            if (prefers_own_stop_ || !word_follows || !is_capital(after[0])) return false;
        }
        // Beside a danda or the like, a dot after a short word marks an abbreviation.
        if (prefers_own_stop_ && !ending.is_closed && is_caseless(before.back())) {
            const View word = last_word(before);
            if (word.size() <= 5 && final_words_.count(word) == 0) return false;
        }
        const bool is_quoted = ending.is_closed || is_initial_quote(at(ending.end));
        if (!ending.is_spaced && is_quoted && is_capital(after[0])) {
            return spaced_dot_ends_sentence(before, after, lists_);
        }
        if (!ending.is_spaced) return joined_dot_ends_sentence(before, after, lists_);
        if (ending.is_closed && at(ending.end - 1) != ')') return true;
        return spaced_dot_ends_sentence(before, after, lists_);
    }

    View line_;
    const WordLists& lists_;
    bool prefers_own_stop_ = false;         // Its script's own, such as the danda, to the dot.
    std::unordered_set<View> final_words_;  // Those seen before such a stop.
    size_t start_ = 0;                      // Of the sentence being read.
    bool is_in_quotes_ = false;  // Straight ones, whose shape does not tell opening from closing.
};

}  // namespace

std::vector<View> split_sentences(View text, std::string_view language) {
    const WordLists lists(language);
    std::vector<View> sentences;
    for (size_t start = 0; start < text.size();) {
        const size_t end = std::min(text.find_first_of(line_breaks, start), text.size());
        LineSplitter(text.substr(start, end - start), lists).append_sentences(sentences);
        start = end + 1;
    }
    return sentences;
}

}  // namespace unity
