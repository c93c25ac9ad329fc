#include "text/stand_ins.h"

#include <algorithm>
#include <cmath>

#include "base/unicode.h"
#include "text/mark_syntax.h"
#include "text/word_matching.h"

namespace unity {
namespace {

using View = std::u32string_view;

constexpr size_t max_digits = 4;

struct Name {
    size_t length = 0;
    size_t number = 0;
};

// The stand-in that starts `text`, also as a model may respell it: in the look-alike letter of
// another script, or with a space or a hyphen.
Name read_name(View text) {
    if (!is_one_of(text[0], U"XХΧＸ")) return {};
    const size_t start = text.size() > 1 && is_one_of(text[1], U" -") ? 2 : 1;
    Name name{start, 0};
    for (; name.length < text.size() && is_ascii_digit(text[name.length]); ++name.length) {
        if (name.length - start == max_digits) return {};
        name.number = 10 * name.number + (text[name.length] - '0');
    }
    return name.length > start ? name : Name{};
}

bool is_symbol(char32_t c) {
    return c >= first_symbol;
}

}  // namespace

StandIns::StandIns(const Sentence& sentence) : sentence_(sentence), source_(sentence.plain) {
    std::vector<size_t> taken;  // The text may have such names of its own.
    for (size_t i = 0; i < source_.size(); ++i) {
        if (const Name name = read_name(View(source_).substr(i)); name.length) {
            taken.push_back(name.number);
        }
    }
    for (size_t i = 0; i < sentence.marks.size(); ++i) {
        if (!stands_for_word(sentence.marks[i].kind)) continue;
        source_[sentence.marks[i].offset] = first_symbol + i;
        mark_indices_.push_back(i);
    }
    std::sort(taken.begin(), taken.end());
    for (const size_t number : taken) {
        if (number >= first_number_ && number < first_number_ + mark_indices_.size()) {
            first_number_ = number + 1;
        }
    }
}

std::u32string StandIns::model_input() const {
    std::u32string input;
    size_t number = first_number_;
    for (size_t i = 0; i < source_.size(); ++i) {
        if (!is_symbol(source_[i])) {
            input += source_[i];
            continue;
        }
        input += to_code_points("X" + std::to_string(number++));
        if (i + 1 < source_.size() && is_ascii_digit(source_[i + 1])) input += ' ';
    }
    return input;
}

std::u32string StandIns::with_symbols(View output) const {
    std::u32string text;
    while (!output.empty()) {
        const Name name = read_name(output);
        const size_t index = name.number - first_number_;
        if (!name.length || name.number < first_number_ || index >= mark_indices_.size()) {
            text += output[0];
            output.remove_prefix(1);
            continue;
        }
        const char32_t symbol = first_symbol + mark_indices_[index];
        if (!is_one_of(symbol, text)) {
            text += symbol;
        } else if (is_one_of(text.back(), U" -")) {
            text.pop_back();
        }
        output.remove_prefix(name.length);
    }
    return text;
}

std::vector<View> StandIns::complete(std::u32string& translation) const {
    std::u32string guessed, positional;
    for (const size_t index : mark_indices_) {
        const char32_t symbol = first_symbol + index;
        if (mark_of(symbol).kind == Mark::positional) positional += symbol;
        if (is_one_of(symbol, translation)) continue;
        put_back(symbol, translation);
        guessed += symbol;
    }
    // A program fills these in order, so "%d of %s" must not become "%s: %d".
    size_t next = 0;
    for (char32_t& c : translation) {
        if (!is_symbol(c) || mark_of(c).kind != Mark::positional) continue;
        const char32_t expected = positional[next++];
        if (c != expected && !is_one_of(expected, guessed)) guessed += expected;
        c = expected;
    }
    std::vector<View> marks;
    for (const char32_t symbol : guessed) marks.push_back(mark_of(symbol).text);
    return marks;
}

std::u32string StandIns::with_marks(View text) const {
    std::u32string result;
    for (const char32_t& c : text) result += is_symbol(c) ? mark_of(c).text : View(&c, 1);
    return result;
}

const InnerMark& StandIns::mark_of(char32_t symbol) const {
    return sentence_.marks[symbol - first_symbol];
}

// Between words, as far through the translation as it was through the source.
void StandIns::put_back(char32_t symbol, std::u32string& translation) const {
    const Words source(source_), target(translation);
    const size_t offset = mark_of(symbol).offset;
    if (target.all.empty() || offset == source.all.front().start) {
        translation.insert(
            0, translation.empty() ? std::u32string{symbol} : std::u32string{symbol, ' '});
        return;
    }
    const double share =
        source.share_before(offset + 1 == source.all.back().end ? offset + 1 : offset);
    size_t best = target.all.back().end;
    for (size_t i = 0; i + 1 < target.all.size(); ++i) {
        const size_t end = target.all[i].end;
        const bool is_break = is_space(translation[end]) || is_unspaced(translation[end]);
        const double distance = std::abs(target.share_before(end) - share);
        if (is_break && distance < std::abs(target.share_before(best) - share)) best = end;
    }
    translation.insert(best, {' ', symbol});
}

std::u32string without_symbols(View text) {
    std::u32string result;
    std::remove_copy_if(text.begin(), text.end(), std::back_inserter(result), is_symbol);
    return result;
}

}  // namespace unity
