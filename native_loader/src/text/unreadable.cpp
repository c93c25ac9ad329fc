#include "text/unreadable.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/unicode.h"
#include "text/normal_forms.h"
#include "text/scripts.h"
#include "text/spelling.h"
#include "text/word_matching.h"

namespace unity {
namespace {

// A word of no more letters than this, beside a sign, is a unit or a variable: "km²", "x<y".
constexpr size_t max_unit_length = 2;
// A word of no more letters than this, one of them Greek, is a sign: "π", "kΩ", "µmol".
constexpr size_t max_sign_length = 4;

constexpr auto is_latin = scripts::is_in_blocks<0, 0x36f, 0x1e00, 0x1eff>;
constexpr auto is_subscript = scripts::is_in_blocks<0x2080, 0x209c>;

bool is_superscript(char32_t c) {
    return is_one_of(c, U"¹²³") || scripts::is_between(c, 0x2070, 0x207f);
}

// Elsewhere º is typed for the degree sign, and a tokenizer reads 90º as 90o.
bool may_have_ordinal_signs(std::string_view language) {
    const std::string_view code = language.substr(0, 3);
    return code.empty() || code == "spa" || code == "por" || code == "ita" || code == "glg" ||
           code == "cat" || code == "ast";
}

bool is_greek_sign(char32_t c) {
    return scripts::is_greek(c) || is_one_of(c, U"\u00b5\u2126");
}

bool has_digit(View text) {
    return std::any_of(text.begin(), text.end(), is_number);
}

class UnreadableFinder {
  public:
    UnreadableFinder(View text, std::string_view language, const Tokenizer& tokenizer)
        : text_(text),
          tokenizer_(tokenizer),
          reads_ordinal_signs_(may_have_ordinal_signs(language)) {}

    bool reads(View text) const {
        if (std::any_of(text.begin(), text.end(), is_misread)) return false;
        if (!reads_ordinal_signs_ && text.find_first_of(U"ºª") != View::npos) return false;
        if (tokenizer_.unknown_parts(to_utf8(text)).empty()) return true;
        return tokenizer_.unknown_parts(to_utf8(with_known_punctuation(text, tokenizer_))).empty();
    }

    Unreadable find(const std::vector<Mark>& given) {
        std::vector<size_t> new_indices;
        size_t done = 0;
        for (const Mark& mark : given) {
            search({done, mark.start});
            new_indices.push_back(found_.marks.size());
            found_.marks.push_back(mark);
            done = mark.end;
        }
        search({done, text_.size()});
        for (Mark& mark : found_.marks) {
            if (mark.partner != Mark::unpaired) mark.partner = new_indices[mark.partner];
        }
        return std::move(found_);
    }

  private:
    // A letter and its accent, or the parts of a Hangul syllable, may be known only together. So
    // the text goes to the tokenizer a word at a time, before a word goes a character at a time.
    void search(Range area) {
        area_ = area;
        for (size_t start = area.start, end; start < area.end; start = end + 1) {
            end = std::find_if(text_.begin() + start, text_.begin() + area.end, is_space) -
                  text_.begin();
            if (reads(part(text_, {start, end}))) continue;
            for (size_t i = start; i < end;) {
                const Range character{i, i + grapheme_length(part(text_, {i, end}))};
                i = is_lost(part(text_, character)) ? take(character) : character.end;
            }
            if (own_end_ <= start) take_unknown_words({start, end});
        }
    }

    // M2M-100 lacks a few whole words, although it has their letters.
    void take_unknown_words(Range range) {
        for (const Range& found : Words(part(text_, range)).all) {
            const Range word{range.start + found.start, range.start + found.end};
            if (reads(part(text_, word))) continue;
            found_.untranslated.push_back(part(text_, word));
            add(word, Mark::literal);
        }
    }

    // Stops stay in the text whatever the model knows, as they end its sentences.
    bool is_lost(View character) {
        if (is_full_stop(character[0]) || is_other_terminator(character[0])) return false;
        const auto [entry, is_new] = is_lost_.try_emplace(character);
        if (is_new) entry->second = !reads(character);
        return entry->second;
    }

    // Makes a mark for a character that would be lost, and returns where that mark ends.
    size_t take(Range character) {
        const char32_t c = text_[character.start];
        const Range left = word_before(character.start), right = word_after(character.end);
        const bool is_letter_like = is_word_character(c) || c == U'\ufffd';
        if (is_letter_like && !is_superscript(c) && !is_subscript(c)) {
            const Range word = is_unspaced(c) ? character : Range{left.start, right.end};
            if (!needs_no_translating(word)) found_.untranslated.push_back(part(text_, word));
            return add(word, Mark::literal);
        }
        const bool follows_mark = continues_literal(character.start);
        const bool has_figure = follows_mark || is_figure(left) || is_figure(right);
        if (is_superscript(c) && !has_figure) return add(character, Mark::silent);  // A note.
        const bool touches_word = is_language(left) || is_language(right);
        if (touches_word && !has_figure && !is_subscript(c) && !is_number(c)) {
            return add(character, Mark::gap);
        }
        const bool takes_left = is_figure(left) || is_subscript(c);
        const bool takes_right = is_figure(right) || is_subscript(c);
        return add(
            {takes_left ? left.start : character.start, takes_right ? right.end : character.end},
            Mark::literal);
    }

    // These two take in the point of a number, as in 2.5.
    Range word_before(size_t end) const {
        const size_t earliest = std::max(area_.start, own_end_);
        size_t start = end;
        while (start > earliest && is_in_word(start - 1)) --start;
        return {start, end};
    }

    Range word_after(size_t start) const {
        size_t end = start;
        while (end < area_.end && is_in_word(end)) ++end;
        return {start, end};
    }

    bool is_in_word(size_t i) const {
        if (is_superscript(text_[i])) return false;  // Unicode has ⁿ as a letter.
        if (is_word_character(text_[i]) && !is_unspaced(text_[i])) return true;
        return is_one_of(text_[i], U".,") && i > area_.start && i + 1 < area_.end &&
               is_ascii_digit(text_[i - 1]) && is_ascii_digit(text_[i + 1]);
    }

    bool is_figure(Range word) const {
        const size_t size = word.end - word.start;
        return size > 0 && (size <= max_unit_length || has_digit(part(text_, word)));
    }

    bool is_language(Range word) const { return word.end > word.start && !is_figure(word); }

    bool needs_no_translating(Range range) {
        const View word = part(text_, range);
        if (is_unspaced(word[0])) return false;
        if (is_one_of(U'\ufffd', word)) return false;
        size_t num_lost = 0;
        for (size_t i = 0; i < word.size(); ++i) num_lost += is_lost(word.substr(i, 1));
        const size_t num_foreign = word.size() - std::count_if(word.begin(), word.end(), is_latin);
        // A name in another script would have to be spelled anew.
        const bool is_name =
            is_upper_case(word[0]) && !num_foreign && 2 * num_lost <= word.size() + 1;
        const bool is_sign = word.size() <= max_sign_length && num_foreign <= 1 &&
                             std::any_of(word.begin(), word.end(), is_greek_sign);
        return is_name || is_sign || has_digit(word);
    }

    bool continues_literal(size_t start) const {
        return own_end_ == start && start > area_.start &&
               found_.marks.back().kind == Mark::literal;
    }

    // Neighbours become one mark, since the model copies one stand-in better than a row of them.
    size_t add(Range range, Mark::Kind kind) {
        const bool has_neighbour = own_end_ > area_.start && found_.marks.back().kind == kind;
        const View between = has_neighbour ? part(text_, {own_end_, range.start}) : View();
        if (has_neighbour && (between.empty() || (kind == Mark::literal && between == U" "))) {
            found_.marks.back().end = range.end;
        } else {
            found_.marks.push_back({range.start, range.end, kind});
        }
        return own_end_ = range.end;
    }

    View text_;
    const Tokenizer& tokenizer_;
    const bool reads_ordinal_signs_;
    std::map<View, bool> is_lost_;
    Unreadable found_;
    Range area_{};        // Between two of the given marks.
    size_t own_end_ = 0;  // Of the last new mark.
};

}  // namespace

Unreadable find_unreadable(View text, const std::vector<Mark>& marks, std::string_view language,
                           const Tokenizer& tokenizer) {
    UnreadableFinder finder(text, language, tokenizer);
    return finder.reads(text) ? Unreadable{marks, {}} : finder.find(marks);
}

bool is_misread(char32_t c) {
    if (c < 0xb2 || is_word_character(c)) return is_superscript(c) || is_subscript(c);
    if (is_superscript(c) || is_subscript(c) || c == U'\ufffd' || c == word_marker) return true;
    const std::u32string normal = decompose({&c, 1}, Equivalence::compatibility);
    return std::any_of(normal.begin(), normal.end(), is_ascii_digit);
}

}  // namespace unity
