// The vocabulary tells how a word is ordinarily written. It has "Paris" and "NATO" as pieces, and
// would have to spell "paris" and "Nato".
#include "text/ordinary_case.h"

#include <algorithm>
#include <cmath>

#include "base/unicode.h"
#include "text/letter_case.h"
#include "text/word_lists.h"

namespace unity {
namespace {

// How much rarer its lower case may be before a word gets a capital, as a logarithm. A name in
// lower case harms a translation less than a common word with a capital does.
constexpr double lead_of_one_piece = 0.5;
constexpr double lead_of_several_pieces = 2;
constexpr double cost_of_all_capitals = 1;
// Acronyms are seldom longer than this, and seldom come so many in a row.
constexpr size_t max_length_of_acronym = 4;
constexpr size_t max_acronyms_in_a_row = 3;

size_t count_letters(View text) {
    return std::count_if(text.begin(), text.end(), is_letter);
}

// Marks become spaces, or what the rules for sentences would see in their place.
std::u32string without_marks(View text, const std::vector<Mark>& marks) {
    std::u32string result(text);
    for (const Mark& mark : marks) {
        std::fill(result.begin() + mark.start, result.begin() + mark.end, U' ');
        if (mark.kind == Mark::boundary) result[mark.start] = '\n';
        if (stands_for_word(mark.kind)) result[mark.start] = '0';
    }
    return result;
}

// A word keeps its inner apostrophes, so that the T of DON'T is no initial.
std::vector<Range> words_of(View text) {
    std::vector<Range> words;
    for (size_t i = 0; i < text.size(); ++i) {
        if (!is_word_character(text[i])) continue;
        const size_t end = words.empty() ? 0 : words.back().end;
        const bool goes_on = end > 0 && (end == i || (end + 1 == i && is_one_of(text[end], U"'’")));
        if (!goes_on) words.push_back({i, i});
        words.back().end = i + 1;
    }
    return words;
}

class Recaser {
  public:
    Recaser(View text, const std::vector<Mark>& marks, std::string_view language,
            const Tokenizer& tokenizer)
        : language_(language),
          tokenizer_(tokenizer),
          text_(without_marks(text, marks)),
          words_(words_of(text_)),
          result_(text) {}

    std::u32string run() {
        for (size_t first = 0, end; first < words_.size(); first = std::max(end, first + 1)) {
            for (end = first; end < words_.size() && may_be_among_capitals(word(end)); ++end) {
                if (end > first && starts_sentence(end)) break;
            }
            if (end > first && is_shouted({first, end})) recase({first, end});
        }
        return std::move(result_);
    }

  private:
    View word(size_t index) const { return part(text_, words_[index]); }

    View gap_before(size_t index) const {
        return part(text_, {words_[index - 1].end, words_[index].start});
    }

    // Numbers do not interrupt capitals, and nor do "mg" and "McDONALD".
    static bool may_be_among_capitals(View word) {
        const auto is_other_letter = [](char32_t c) { return is_letter(c) && !is_upper_case(c); };
        const size_t num_small = std::count_if(word.begin(), word.end(), is_lower_case);
        const size_t num_other = std::count_if(word.begin(), word.end(), is_other_letter);
        const bool is_short_name = num_small > 0 && count_letters(word) == num_small + 1;
        return num_other == num_small && num_small <= 2 && !is_short_name;
    }

    bool starts_sentence(size_t index) const {
        if (index == 0 || index == words_.size()) return true;
        const View gap = gap_before(index);
        if (gap.find_first_of(U"\n\r") != View::npos) return true;
        if (std::any_of(gap.begin(), gap.end(), is_other_terminator)) return true;
        const bool follows_initial = word(index - 1).size() == 1 && is_letter(word(index - 1)[0]);
        return gap.size() > 1 && is_one_of('.', gap) && !follows_initial;
    }

    // Whether these words are language in capitals, and not acronyms in an ordinary sentence. It is
    // a sign of language that a word is long, and another that the vocabulary has it whole.
    bool is_shouted(Range indices) const {
        size_t num_words = 0, num_signs = 0;
        for (size_t i = indices.start; i < indices.end; ++i) {
            if (!is_in_capitals(word(i)) || count_letters(word(i)) < 2) continue;
            ++num_words;
            const std::u32string usual = usual_form(i);
            if (usual == word(i)) continue;
            num_signs += tokens_of(usual).size() == 1;
            num_signs += word(i).size() > max_length_of_acronym;
        }
        const bool is_sentence = starts_sentence(indices.start) && starts_sentence(indices.end);
        return is_sentence || num_signs >= 2 || num_words > max_acronyms_in_a_row;
    }

    void recase(Range indices) {
        for (size_t i = indices.start; i < indices.end; ++i) {
            if (!is_in_capitals(word(i))) continue;
            std::u32string form = usual_form(i);
            if (starts_sentence(i) || starts_quotation(i)) form[0] = word(i)[0];
            // A word may touch a mark, whose own characters stay.
            for (size_t k = 0; k < form.size(); ++k) {
                if (form[k] != word(i)[k]) result_[words_[i].start + k] = form[k];
            }
        }
    }

    bool starts_quotation(size_t index) const {
        const View gap = gap_before(index);
        return gap.size() == 3 && is_one_of(gap[0], U",:") && is_one_of(gap[2], U"\"“„«");
    }

    std::u32string usual_form(size_t index) const {
        const std::u32string capitals(word(index));
        const std::u32string small = in_lower_case(capitals, language_);
        const std::u32string name = capitals[0] + small.substr(1);
        const bool is_english = WordLists(language_).may_be_any_language();
        if (capitals.size() == 1) {
            const size_t end = words_[index].end;
            const bool is_initial = is_one_of(end < text_.size() ? text_[end] : ' ', U".-&");
            return is_initial || (is_english && capitals != U"A") ? capitals : small;
        }
        if (is_english && capitals[0] == 'I' && is_one_of(capitals[1], U"'’")) return name;
        // As in "the US" and "the UN".
        if (capitals.size() == 2 && index > 0 && word(index - 1) == U"THE") return capitals;

        const Tokens small_tokens = tokens_of(small), name_tokens = tokens_of(name);
        const Tokens capital_tokens = tokens_of(capitals);
        if (capital_tokens.size() == 1 && small_tokens.size() > 1 && name_tokens.size() > 1) {
            return capitals;
        }
        if (!tokenizer_.unknown_parts(to_utf8(small)).empty()) return name;
        if (capitals.size() == 2 || !tokenizer_.unknown_parts(to_utf8(name)).empty()) return small;
        const double lead = small_tokens.size() == 1 ? lead_of_one_piece : lead_of_several_pieces;
        const double of_small = rarity(small_tokens) - lead, of_name = rarity(name_tokens);
        const bool is_acronym =
            rarity(capital_tokens) + cost_of_all_capitals < std::min(of_small, of_name) &&
            tokenizer_.unknown_parts(to_utf8(capitals)).empty();
        if (is_acronym) return capitals;
        return of_small <= of_name ? small : name;
    }

    Tokens tokens_of(View word) const { return tokenizer_.encode(to_utf8(word)); }

    // Vocabularies list their pieces from the most to the least common. By Zipf's law, a piece's
    // frequency is then about the inverse of its id.
    static double rarity(const Tokens& tokens) {
        double total = 0;
        for (const int32_t token : tokens) total += std::log(token + 10.0);
        return total;
    }

    std::string_view language_;
    const Tokenizer& tokenizer_;
    const std::u32string text_;
    const std::vector<Range> words_;
    std::u32string result_;
};

}  // namespace

std::u32string in_ordinary_case(View text, const std::vector<Mark>& marks,
                                std::string_view language, const Tokenizer& tokenizer) {
    const auto are_capitals = [](char32_t a, char32_t b) {
        return is_upper_case(a) && is_upper_case(b);
    };
    if (std::adjacent_find(text.begin(), text.end(), are_capitals) == text.end()) {
        return std::u32string(text);
    }
    return Recaser(text, marks, language, tokenizer).run();
}

bool is_in_capitals(View word) {
    const auto is_other_letter = [](char32_t c) {
        return is_letter(c) && !is_upper_case(c) && c != U'ß';
    };
    return std::any_of(word.begin(), word.end(), is_upper_case) &&
           std::none_of(word.begin(), word.end(), is_other_letter);
}

}  // namespace unity
