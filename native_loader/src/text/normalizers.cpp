#include "text/normalizers.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/unicode.h"
#include "file/cursor.h"
#include "text/normal_forms.h"

namespace unity {
namespace {

constexpr size_t no_match = 0;

// A regular expression that matches from the start of a run of characters.
struct RunPattern {
    bool (*is_in_run)(char32_t);
    // Given the longest run from `start` to `end`, returns where the match ends, or `no_match`.
    size_t (*match_end)(View text, size_t start, size_t end);
};

bool is_plain_space(char32_t c) {
    return c == ' ';
}

size_t any_run(View, size_t, size_t end) {
    return end;
}

size_t run_of_several(View, size_t start, size_t end) {
    return end - start >= 2 ? end : no_match;
}

size_t run_and_word_marker(View text, size_t, size_t end) {
    return end < text.size() && is_word_marker(text[end]) ? end + 1 : no_match;
}

size_t run_that_fills_a_line(View text, size_t start, size_t end) {
    const bool starts_line = start == 0 || text[start - 1] == '\n';
    const bool ends_line = end == text.size() || text[end] == '\n';
    return starts_line && ends_line ? end : no_match;
}

// Those that transformers writes. `converter/huggingface/pipeline.py` refuses any other.
const std::map<std::string_view, RunPattern> run_patterns = {
    {" {2,}", {is_plain_space, run_of_several}},
    {" +\u2581", {is_plain_space, run_and_word_marker}},
    {"^\u2581+$", {is_word_marker, run_that_fills_a_line}},
    {"\\s+", {is_space, any_run}},
};

std::u32string replace_runs(View text, const RunPattern& pattern, View replacement) {
    std::u32string result;
    for (size_t start = 0; start < text.size();) {
        size_t end = start;
        while (end < text.size() && pattern.is_in_run(text[end])) ++end;
        const size_t match_end = end > start ? pattern.match_end(text, start, end) : no_match;
        if (match_end == no_match) {
            end = std::max(end, start + 1);
            result += text.substr(start, end - start);
            start = end;
        } else {
            result += replacement;
            start = match_end;
        }
    }
    return result;
}

std::u32string replace_all(View text, View old, View replacement) {
    std::u32string result;
    for (size_t found; (found = text.find(old)) != View::npos;) {
        result.append(text.substr(0, found)).append(replacement);
        text.remove_prefix(found + old.size());
    }
    return result.append(text);
}

Normalizer normal_form(Equivalence equivalence, bool is_composed) {
    return [=](View text) {
        const std::u32string decomposed = decompose(text, equivalence);
        return is_composed ? compose(decomposed) : decomposed;
    };
}

std::u32string strip_left(View text) {
    return {std::find_if_not(text.begin(), text.end(), is_space), text.end()};
}

std::u32string strip_right(View text) {
    return {text.begin(), std::find_if_not(text.rbegin(), text.rend(), is_space).base()};
}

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

[[noreturn]] void points_outside() {
    damaged("its tokenizer's table of replacements points outside itself");
}

// SentencePiece's table of replacements, applied as the `Precompiled` normalizer of `tokenizers`
// applies it. SentencePiece itself takes the longest match anywhere, which differs for some marks.
class CharacterMap {
  public:
    // `table` must outlive the map.
    explicit CharacterMap(std::string_view table) {
        constexpr const char* what = "the tokenizer's table of replacements";
        Cursor cursor(table);
        trie_ = cursor.take(cursor.read<uint32_t>(what), what);
        replacements_ = table.substr(cursor.offset());
    }

    std::u32string apply(std::u32string_view text) const {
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

  private:
    // That of the shortest key that starts `bytes`.
    std::optional<std::string_view> replacement(std::string_view bytes) const {
        size_t children = offset_of_children(unit(0));
        for (const unsigned char byte : bytes) {
            const size_t index = children ^ byte;
            if (byte == 0 || label_of(unit(index)) != byte) break;
            children = index ^ offset_of_children(unit(index));
            if (!ends_a_key(unit(index))) continue;
            const size_t start = unit(children) & ~value_flag;
            if (start >= replacements_.size()) points_outside();
            return replacements_.substr(start, replacements_.find('\0', start) - start);
        }
        return std::nullopt;
    }

    uint32_t unit(size_t index) const {
        uint32_t value;
        if (index >= trie_.size() / sizeof(value)) points_outside();
        std::memcpy(&value, trie_.data() + index * sizeof(value), sizeof(value));
        return value;
    }

    std::string_view trie_;          // A double array of 32-bit units, as darts-clone builds it.
    std::string_view replacements_;  // Each ends with NUL.
};

}  // namespace

Normalizer make_normalizer(const PipelineStep& step) {
    if (step.name == "nfd") return normal_form(Equivalence::canonical, false);
    if (step.name == "nfc") return normal_form(Equivalence::canonical, true);
    if (step.name == "nfkd") return normal_form(Equivalence::compatibility, false);
    if (step.name == "nfkc") return normal_form(Equivalence::compatibility, true);
    if (step.name == "strip_left") return strip_left;
    if (step.name == "strip_right") return strip_right;
    if (step.name == "precompiled") {
        return [map = CharacterMap(step.text)](View text) { return map.apply(text); };
    }
    if (step.name == "replace" && !step.argument.empty()) {
        return [old = to_code_points(step.argument), replacement = to_code_points(step.text)](
                   View text) { return replace_all(text, old, replacement); };
    }
    if (step.name == "replace_pattern" && run_patterns.count(step.argument)) {
        return [pattern = run_patterns.at(step.argument), replacement = to_code_points(step.text)](
                   View text) { return replace_runs(text, pattern, replacement); };
    }
    return nullptr;
}

}  // namespace unity
