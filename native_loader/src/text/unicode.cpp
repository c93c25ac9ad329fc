#include "text/unicode.h"

#include <algorithm>
#include <optional>

#include "error.h"

namespace unity {
namespace {

#include "text/unicode_ranges.inc"

template <size_t size>
bool is_in(const char32_t (&edges)[size], char32_t c) {
    return (std::upper_bound(edges, edges + size, c) - edges) % 2 == 1;
}

// Takes one character off `text`, or one byte if no valid character starts there.
std::optional<char32_t> take_code_point(std::string_view& text) {
    constexpr char32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const auto lead = static_cast<unsigned char>(text[0]);
    const size_t size = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    char32_t c = size == 1 ? lead : lead & (0xff >> (size + 1));
    bool valid = size > 0 && size <= text.size() && lead < 0xf8;
    for (size_t i = 1; valid && i < size; ++i) {
        valid = (text[i] & 0xc0) == 0x80;
        c = c << 6 | (text[i] & 0x3f);
    }
    valid = valid && c >= smallest[size] && c <= 0x10ffff && (c < 0xd800 || c > 0xdfff);
    text.remove_prefix(valid ? size : 1);
    return valid ? std::optional(c) : std::nullopt;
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

bool is_letter(char32_t c) {
    return is_in(letters, c);
}

bool is_lower_case(char32_t c) {
    return is_in(lower_case, c);
}

bool is_number(char32_t c) {
    return is_in(numbers, c);
}

bool is_space(char32_t c) {
    return c == ' ' || (c >= '\t' && c <= '\r') || (c >= 0x2000 && c <= 0x200a) || c == 0x85 ||
           is_one_of(c, U"\u00a0\u1680\u2028\u2029\u202f\u205f\u3000");
}

}  // namespace unity
