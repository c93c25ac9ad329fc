// GPT-2's pieces spell each byte as a printable character: itself if it is one, or else the next
// from U+100.
#pragma once

#include <array>
#include <string>

#include "base/unicode.h"

namespace unity {

constexpr auto byte_spellings = [] {
    std::array<char32_t, 256> spellings{};
    char32_t next = 0x100;
    for (char32_t byte = 0; byte < 256; ++byte) {
        const bool is_printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        spellings[byte] = is_printable ? byte : next++;
    }
    return spellings;
}();

inline std::string spell(std::string_view bytes) {
    std::u32string piece;
    for (const unsigned char byte : bytes) piece += byte_spellings[byte];
    return to_utf8(piece);
}

// A character that spells no byte stands for itself.
inline std::string unspell(std::string_view piece) {
    static constexpr auto bytes = [] {
        std::array<int, 0x200> table{};  // One more than the byte.
        for (int byte = 0; byte < 256; ++byte) table[byte_spellings[byte]] = byte + 1;
        return table;
    }();
    std::string text;
    for (const char32_t c : to_code_points(repair_utf8(piece))) {
        text += c < bytes.size() && bytes[c] ? std::string(1, bytes[c] - 1) : to_utf8({&c, 1});
    }
    return text;
}

}  // namespace unity
