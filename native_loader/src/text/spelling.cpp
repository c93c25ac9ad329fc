#include "text/spelling.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "base/unicode.h"
#include "text/mark_syntax.h"
#include "text/marks.h"
#include "text/normal_forms.h"
#include "text/scripts.h"
#include "text/word_matching.h"

namespace unity {
namespace {

constexpr char32_t soft_hyphen = U'\u00ad';
constexpr View joiners = U"\u200c\u200d\u034f";

struct Respelling {
    View written;
    View plain;
};

constexpr Respelling plain_punctuation[] = {{U"‘’‚‛′ʼ‹›", U"'"}, {U"“”„‟″«»「」『』", U"\""},
                                            {U"‐‑‒–—―−", U"-"},  {U"。।۔።։", U"."},
                                            {U"、،፣", U","},     {U"؟", U"?"},
                                            {U"؛", U";"},        {U"¿¡", U""}};

// HTML names most letters by their base and their accent, as in &eacute;.
constexpr Respelling accent_names[] = {
    {U"acute", U"\u0301"}, {U"grave", U"\u0300"}, {U"circ", U"\u0302"},  {U"tilde", U"\u0303"},
    {U"uml", U"\u0308"},   {U"ring", U"\u030a"},  {U"caron", U"\u030c"}, {U"cedil", U"\u0327"}};
constexpr Respelling letter_names[] = {{U"szlig", U"ß"},  {U"aelig", U"æ"},   {U"AElig", U"Æ"},
                                       {U"oelig", U"œ"},  {U"OElig", U"Œ"},   {U"oslash", U"ø"},
                                       {U"Oslash", U"Ø"}, {U"shy", U"\u00ad"}};

// `name` is what stands between the ampersand and the semicolon.
std::optional<std::u32string> letter_named(View name) {
    if (name[0] == '#') {
        const bool is_hex = is_one_of(name[1], U"xX");
        const std::string digits = to_utf8(name.substr(1 + is_hex));
        const unsigned long code = std::strtoul(digits.c_str(), nullptr, is_hex ? 16 : 10);
        if (code >= first_symbol || !(is_letter(code) || code == soft_hyphen)) return std::nullopt;
        return std::u32string(1, code);
    }
    for (const auto& [written, letter] : letter_names) {
        if (name == written) return std::u32string(letter);
    }
    for (const auto& [written, accent] : accent_names) {
        if (name.substr(1) == written) return compose(name[0] + std::u32string(accent));
    }
    return std::nullopt;
}

// Returns the word that a mark spells, if it has nothing but letters and entities for letters.
std::optional<std::u32string> word_of_entities(View mark) {
    if (!is_one_of('&', mark)) return std::nullopt;
    std::u32string word;
    while (!mark.empty()) {
        const size_t length = entity_length(mark);
        if (!length && !is_letter(mark[0])) return std::nullopt;
        const std::optional<std::u32string> letter =
            length ? letter_named(mark.substr(1, length - 2)) : std::u32string(1, mark[0]);
        if (!letter) return std::nullopt;
        word += *letter;
        mark.remove_prefix(std::max<size_t>(length, 1));
    }
    word.erase(std::remove(word.begin(), word.end(), soft_hyphen), word.end());
    return word;
}

bool is_unseen(char32_t c) {
    return c == soft_hyphen || c == U'\u200b' || is_one_of(c, joiners) ||
           (is_format_mark(c) && c >= 0x2000) || c == U'\u061c';
}

// Joiners are part of the spelling in Persian and in Indic scripts, and a zero-width space parts
// the words of Thai.
bool breaks_word(char32_t before, char32_t c, char32_t after) {
    if (c == soft_hyphen) return true;
    if (!is_word_character(before) || !is_word_character(after)) return false;
    if (is_one_of(c, joiners)) return !scripts::is_caseless(before);
    return c != U'\u200b' || !is_unspaced(before);
}

void append_whole_words(View text, std::u32string& result) {
    for (size_t i = 0; i < text.size();) {
        const size_t end = std::find_if_not(text.begin() + i, text.end(), is_unseen) - text.begin();
        const char32_t before = i > 0 ? text[i - 1] : ' ';
        const char32_t after = end < text.size() ? text[end] : ' ';
        for (; i < end; ++i) {
            if (!breaks_word(before, text[i], after)) result += text[i];
        }
        if (i < text.size()) result += text[i++];
    }
}

}  // namespace

std::u32string with_whole_words(View text) {
    if (!is_one_of('&', text) && std::none_of(text.begin(), text.end(), is_unseen)) {
        return std::u32string(text);
    }
    std::u32string result;
    size_t done = 0;
    for (const Mark& mark : find_marks(text)) {
        append_whole_words(part(text, {done, mark.start}), result);
        const View written = part(text, {mark.start, mark.end});
        result += word_of_entities(written).value_or(std::u32string(written));
        done = mark.end;
    }
    append_whole_words(text.substr(done), result);
    return result;
}

std::u32string with_known_punctuation(View text, const Tokenizer& tokenizer) {
    std::u32string result;
    for (const char32_t& c : text) {
        std::optional<View> plain;
        if (is_unseen(c) || scripts::is_between(c, 0xfe00, 0xfe0f)) plain = U"";
        for (const Respelling& each : plain_punctuation) {
            if (c >= 0x80 && is_one_of(c, each.written)) plain = each.plain;
        }
        const View own(&c, 1);
        result += plain && !tokenizer.unknown_parts(to_utf8(own)).empty() ? *plain : own;
    }
    return result;
}

}  // namespace unity
