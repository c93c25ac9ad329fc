#include "text/stand_ins.h"

#include <algorithm>
#include <cmath>

#include "text/mark_syntax.h"
#include "text/term_index.h"
#include "text/word_matching.h"

namespace unity {
namespace {

constexpr size_t max_digits = 4;

struct Name {
    size_t length = 0;
    size_t number = 0;
};

// The stand-in at `position`, also as a model may respell it: in lower case, in the look-alike
// letter of another script, or with a space or a hyphen.
Name read_name(View whole, size_t position) {
    const View text = whole.substr(position);
    if (!is_one_of(text[0], U"XХΧＸx")) return {};
    const size_t start = text.size() > 1 && is_one_of(text[1], U" -") ? 2 : 1;
    // Neither "MAX 1" nor "3x1" has one.
    const bool is_inside_word = position > 0 && joins_name(whole[position - 1]);
    if (is_inside_word && (start == 2 || text[0] == 'x')) return {};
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

// Whether `mark` would be read as a longer one between these texts, as @anna would before "s".
bool runs_on(View before, View mark, View after) {
    const auto is_found_in = [&](const std::u32string& text, size_t start) {
        const std::vector<Mark> marks = find_marks(text);
        return std::any_of(marks.begin(), marks.end(), [&](const Mark& each) {
            return each.start == start && each.end == start + mark.size();
        });
    };
    const std::u32string alone(mark);
    return is_found_in(alone, 0) &&
           !is_found_in(std::u32string(before) + alone + std::u32string(after), before.size());
}

}  // namespace

StandIns::StandIns(const Sentence& sentence) : sentence_(sentence), source_(sentence.plain) {
    for (size_t i = 0; i < source_.size(); ++i) {
        if (const Name name = read_name(source_, i); name.length) {
            own_numbers_.push_back(name.number);
        }
    }
    for (size_t i = 0; i < sentence.marks.size(); ++i) {
        if (!stands_for_word(sentence.marks[i].kind)) continue;
        source_[sentence.marks[i].offset] = first_symbol + i;
        mark_indices_.push_back(i);
    }
    std::sort(own_numbers_.begin(), own_numbers_.end());
    for (const size_t number : own_numbers_) {
        if (is_stand_in(number)) first_number_ = number + 1;
    }
}

std::u32string StandIns::model_input(Range range) const {
    std::u32string input;
    size_t number =
        first_number_ + std::count_if(source_.begin(), source_.begin() + range.start, is_symbol);
    for (size_t i = range.start; i < range.end; ++i) {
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
    for (size_t position = 0; position < output.size();) {
        Name name = read_name(output, position);
        // A model that drops a sign may leave a number against a stand-in: "X1^2" becomes "X12".
        while (name.number >= 10 && !is_stand_in(name.number) &&
               !std::binary_search(own_numbers_.begin(), own_numbers_.end(), name.number)) {
            name = {name.length - 1, name.number / 10};
        }
        if (!name.length || !is_stand_in(name.number)) {
            text += output[position++];
            continue;
        }
        const char32_t symbol = first_symbol + mark_indices_[name.number - first_number_];
        if (!is_one_of(symbol, text)) {
            text += symbol;
        } else if (is_one_of(text.back(), U" -")) {
            text.pop_back();
        }
        position += name.length;
        // T5 sets a stop apart from a name like this.
        const View after = output.substr(position, 3);
        if (after == U" ." || after == U" , ") ++position;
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
    for (size_t i = 0; i < text.size(); ++i) {
        if (!is_symbol(text[i])) {
            result += text[i];
            continue;
        }
        const View mark = mark_of(text[i]).text;
        if (mark_of(text[i]).kind == Mark::term) {
            // It is a word like any other, so it may be part of a compound with a hyphen.
            if (!result.empty() && run_together(result.back(), mark.front())) result += ' ';
            result += mark;
            const char32_t next = i + 1 < text.size() ? text[i + 1] : ' ';
            if (joins_name(next) && run_together(mark.back(), next)) result += ' ';
            continue;
        }
        if (i > 0 && joins_name(text[i - 1]) && runs_on(text.substr(i - 1, 1), mark, U"")) {
            result += ' ';
        }
        result += mark;
        const bool has_hyphen = text.substr(i + 1, 1) == U"-";
        const View next = text.substr(i + 1, has_hyphen ? 2 : 1);
        const bool is_word = !next.empty() && joins_name(next.back());
        if (is_word && runs_on(U"", mark, next)) {
            result += ' ';
            if (has_hyphen) ++i;
        }
    }
    return result;
}

bool StandIns::is_stand_in(size_t number) const {
    return number >= first_number_ && number < first_number_ + mark_indices_.size();
}

const InnerMark& StandIns::mark_of(char32_t symbol) const {
    return sentence_.marks[symbol - first_symbol];
}

// Between words, as far through the translation as it was through the source.
void StandIns::put_back(char32_t symbol, std::u32string& translation) const {
    const Words source(source_), target(translation);
    const size_t offset = mark_of(symbol).offset;
    if (target.all.empty() || offset == source.all.front().start) {
        if (!translation.empty() && !is_unspaced(translation[0])) translation.insert(0, 1, ' ');
        translation.insert(0, 1, symbol);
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
    translation.insert(best, 1, symbol);
    if (!is_unspaced(translation[best - 1])) translation.insert(best, 1, ' ');
}

std::u32string without_symbols(View text) {
    std::u32string result;
    std::remove_copy_if(text.begin(), text.end(), std::back_inserter(result), is_symbol);
    return result;
}

}  // namespace unity
