#include "base/unicode.h"

#include <algorithm>
#include <optional>

#include "base/error.h"

namespace unity {
namespace {

#include "base/unicode_ranges.inc"

constexpr CharacterClass is_grapheme_control(grapheme_controls);
constexpr CharacterClass is_grapheme_prefix(grapheme_prefixes);
constexpr CharacterClass is_grapheme_extension(grapheme_extensions);

// Takes one character off `text`. If none starts there, takes as many bytes as could have started
// one, and at least one.
std::optional<char32_t> take_code_point(std::string_view& text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    text.remove_prefix(1);
    if (lead < 0x80) return lead;
    if (lead < 0xc2 || lead > 0xf4) return std::nullopt;
    const int num_following = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
    unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    char32_t c = lead & (0x3f >> num_following);
    for (int i = 0; i < num_following; ++i) {
        const auto byte = static_cast<unsigned char>(text.empty() ? 0 : text[0]);
        if (byte < low || byte > high) return std::nullopt;
        c = c << 6 | (byte & 0x3f);
        text.remove_prefix(1);
        low = 0x80;
        high = 0xbf;
    }
    return c;
}

}  // namespace

std::u32string to_code_points(std::string_view text) {
    std::u32string result;
    for (std::string_view rest = text; !rest.empty();) {
        const auto c = take_code_point(rest);
        if (!c) bad_input("the text is not UTF-8, at byte ", text.size() - rest.size());
        result += *c;
    }
    return result;
}

std::string to_utf8(std::u32string_view text) {
    std::string result;
    for (const char32_t c : text) {
        const int extra = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
        result += static_cast<char>((extra ? 0xff80 >> extra : 0) | c >> 6 * extra);
        for (int i = extra - 1; i >= 0; --i)
            result += static_cast<char>(0x80 | (c >> 6 * i & 0x3f));
    }
    return result;
}

std::string repair_utf8(std::string_view bytes) {
    std::u32string text;
    while (!bytes.empty()) text += take_code_point(bytes).value_or(0);
    std::replace(text.begin(), text.end(), U'\0', U'\ufffd');
    return to_utf8(text);
}

size_t unfinished_length(std::string_view text) {
    for (size_t length = 1; length <= std::min<size_t>(3, text.size()); ++length) {
        const auto byte = static_cast<unsigned char>(text[text.size() - length]);
        if ((byte & 0xc0) == 0x80) continue;
        return length < (byte < 0x80 ? 1u : byte < 0xe0 ? 2u : byte < 0xf0 ? 3u : 4u) ? length : 0;
    }
    return 0;
}

bool CharacterClass::operator()(char32_t c) const {
    return (std::upper_bound(edges_, edges_ + size_, c) - edges_) % 2 == 1;
}

const CharacterClass is_letter(letters);
const CharacterClass is_lower_case(lower_case);
const CharacterClass is_upper_case(upper_case);
const CharacterClass is_emoji(emoji);
const CharacterClass is_number(numbers);
const CharacterClass is_word_character(word_characters);
const CharacterClass is_full_stop(full_stops);
const CharacterClass is_other_terminator(other_terminators);
const CharacterClass is_sentence_continuer(sentence_continuers);
const CharacterClass is_quote_or_bracket(quotes_and_brackets);
const CharacterClass is_format_mark(format_marks);
const CharacterClass is_opening_bracket(opening_brackets);
const CharacterClass is_initial_quote(initial_quotes);

size_t grapheme_length(std::u32string_view text) {
    if (text.substr(0, 2) == U"\r\n") return 2;
    if (is_grapheme_control(text[0])) return 1;
    size_t length = 1;
    for (; length < text.size(); ++length) {
        const bool follows_prefix =
            is_grapheme_prefix(text[length - 1]) && !is_grapheme_control(text[length]);
        if (!follows_prefix && !is_grapheme_extension(text[length])) break;
    }
    return length;
}

bool is_space(char32_t c) {
    return c == ' ' || (c >= '\t' && c <= '\r') || (c >= 0x2000 && c <= 0x200a) || c == 0x85 ||
           is_one_of(c, U"\u00a0\u1680\u2028\u2029\u202f\u205f\u3000");
}

}  // namespace unity
