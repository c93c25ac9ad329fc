#include "text/character_map.h"

#include "base/unicode.h"
#include "file/cursor.h"

namespace unity {
namespace {

// `tokenizers` looks up a longer grapheme one character at a time.
constexpr size_t max_whole_grapheme_bytes = 5;

// The fields of a unit. Its top bit marks one that holds a value.
constexpr uint32_t value_flag = 1u << 31;

uint32_t label_of(uint32_t unit) {
    return unit & (value_flag | 0xff);
}

bool ends_a_key(uint32_t unit) {
    return unit & 0x100;
}

uint32_t offset_of_children(uint32_t unit) {
    const bool is_coarse = unit & 0x200;
    return (unit >> 10) << (is_coarse ? 8 : 0);
}

[[noreturn]] void damaged() {
    bad_file("the file is damaged: its tokenizer's table of replacements points outside itself");
}

}  // namespace

CharacterMap::CharacterMap(std::string_view table) {
    constexpr const char* what = "the tokenizer's table of replacements";
    Cursor cursor(table);
    trie_ = cursor.take(cursor.read<uint32_t>(what), what);
    replacements_ = table.substr(cursor.offset());
}

uint32_t CharacterMap::unit(size_t index) const {
    uint32_t value;
    if (index >= trie_.size() / sizeof(value)) damaged();
    std::memcpy(&value, trie_.data() + index * sizeof(value), sizeof(value));
    return value;
}

std::optional<std::string_view> CharacterMap::replacement(std::string_view bytes) const {
    size_t children = offset_of_children(unit(0));
    for (const unsigned char byte : bytes) {
        const size_t index = children ^ byte;
        if (byte == 0 || label_of(unit(index)) != byte) break;
        children = index ^ offset_of_children(unit(index));
        if (!ends_a_key(unit(index))) continue;
        const size_t start = unit(children) & ~value_flag;
        if (start >= replacements_.size()) damaged();
        return replacements_.substr(start, replacements_.find('\0', start) - start);
    }
    return std::nullopt;
}

std::u32string CharacterMap::apply(std::u32string_view text) const {
    std::string result;
    while (!text.empty()) {
        const std::u32string_view grapheme = text.substr(0, grapheme_length(text));
        text.remove_prefix(grapheme.size());
        const std::string bytes = to_utf8(grapheme);
        const auto whole =
            bytes.size() <= max_whole_grapheme_bytes ? replacement(bytes) : std::nullopt;
        if (whole) {
            result += *whole;
            continue;
        }
        for (const char32_t& c : grapheme) {
            const std::string own = to_utf8({&c, 1});
            result += replacement(own).value_or(own);
        }
    }
    return to_code_points(result);
}

}  // namespace unity
