#include "tasks/translate/holes.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <set>

#include "text/letter_case.h"
#include "text/reader.h"
#include "text/word_matching.h"

namespace unity {
namespace {

// Another wording must be at least a twentieth as likely. Within that, t5-small finds "Erdölpreis"
// for "Ölpreis". Beyond it, it starts to write "das Land" for "Österreich".
constexpr float max_loss_of_log_prob = 3;
// The word with the hole may change, and so may an article and an adjective before it. The rest
// stays, or a likelier wording elsewhere could make up for dropping the word.
constexpr int num_words_reopened = 3;
// A wording that brings fewer letters than this, for each that it takes away, has dropped words.
constexpr double min_share_replaced = 0.5;

float log_prob_of(const Hypothesis& hypothesis) {
    return std::accumulate(hypothesis.step_scores.begin(), hypothesis.step_scores.end(), 0.f);
}

// Returns the letters between `end` and the start of their word.
View letters_before(View text, size_t end) {
    size_t start = end;
    while (start > 0 && is_letter(text[start - 1])) --start;
    return part(text, {start, end});
}

View letters_after(View text, size_t start) {
    return Reader(text.substr(start)).take_while(is_letter);
}

// Counts the words that are `before` and `after` with one character or none between them.
size_t count_spellings(View text, View before, View after) {
    size_t count = 0;
    for (size_t start = 0; start < text.size(); ++start) {
        if (start > 0 && is_letter(text[start - 1])) continue;
        if (text.substr(start, before.size()) != before) continue;
        const size_t middle = start + before.size();
        const bool has_stand_in = middle < text.size() && !is_space(text[middle]) &&
                                  text[middle] != hole && letters_after(text, middle + 1) == after;
        count += has_stand_in || letters_after(text, middle) == after;
    }
    return count;
}

// As "Altere" does for "\ufffdltere", and "c?ur" for "c\ufffdur".
bool misspells(View other, View with_holes) {
    for (size_t i = with_holes.find(hole); i != View::npos; i = with_holes.find(hole, i + 1)) {
        const View before = letters_before(with_holes, i), after = letters_after(with_holes, i + 1);
        if (before.empty() && after.empty()) continue;
        std::u32string rest(with_holes);
        rest.erase(i - before.size(), before.size() + 1 + after.size());
        if (count_spellings(other, before, after) > count_spellings(rest, before, after))
            return true;
    }
    return false;
}

// The words that one wording has and the other lacks.
struct Change {
    Change(View from, View to) {
        for (const Range& word : Words(from).all) removed.insert(part(from, word));
        for (const Range& word : Words(to).all) {
            if (const auto found = removed.find(part(to, word)); found != removed.end()) {
                removed.erase(found);
            } else {
                added.insert(part(to, word));
            }
        }
    }

    // Whether too little stands for what was removed. Part of a removed word is nothing new.
    bool drops_words(size_t letters_around_holes) const {
        size_t num_new = 0;
        for (const View word : added) {
            const auto has_it = [&](View old) {
                return word.size() > 3 && old.find(word) != View::npos;
            };
            if (std::none_of(removed.begin(), removed.end(), has_it)) num_new += word.size();
        }
        return num_new < min_share_replaced * letters_around_holes ||
               size_of(added) < min_share_replaced * size_of(removed);
    }

    static size_t size_of(const std::multiset<View>& words) {
        size_t size = 0;
        for (const View word : words) size += word.size();
        return size;
    }

    std::multiset<View> removed, added;
};

// Counts each hole and the letters of its word.
size_t count_letters_around_holes(View text) {
    size_t count = 0;
    for (size_t i = text.find(hole); i != View::npos; i = text.find(hole, i + 1)) {
        count += letters_before(text, i).size() + 1 + letters_after(text, i + 1).size();
    }
    return count;
}

}  // namespace

std::string decode_with_holes(const Lexicon& lexicon, const Tokens& tokens) {
    const Tokenizer& tokenizer = *lexicon.target_tokenizer;
    std::string text;
    for (auto start = tokens.begin();;) {
        const auto end = std::find(start, tokens.end(), lexicon.special.unk);
        const std::string stretch = tokenizer.decode({start, end});
        // A tokenizer drops the space that starts a text.
        const bool starts_word =
            start != tokens.begin() && start != end && tokenizer.starts_word(*start);
        if (starts_word && stretch.substr(0, 1) != " ") text += ' ';
        text += stretch;
        if (end == tokens.end()) return text;
        text += to_utf8({&hole, 1});
        start = end + 1;
    }
}

bool fill_first_hole(std::string& text, std::string_view letters) {
    const std::string sign = to_utf8({&hole, 1});
    const size_t position = text.find(sign);
    if (position != std::string::npos) text.replace(position, sign.size(), letters);
    return position != std::string::npos;
}

Prompt prompt_for_other_wording(Prompt prompt, const Hypothesis& first, const Lexicon& lexicon) {
    const auto output = first.tokens.begin() + prompt.prefix.size();
    auto end = std::find(output, first.tokens.end() - 1, lexicon.special.unk);
    prompt.guide.assign(end, first.tokens.end());
    for (int num_words = 0; end > output && num_words < num_words_reopened;) {
        num_words += lexicon.target_tokenizer->starts_word(*--end);
    }
    prompt.prefix.assign(first.tokens.begin(), end);
    prompt.num_kept = end - output;
    prompt.seeks_other_wording = true;
    return prompt;
}

SearchResult with_other_wording(SearchResult first, const SearchResult& second,
                                const Lexicon& lexicon) {
    const auto text_of = [&](const Hypothesis& hypothesis) {
        const Tokens written(hypothesis.tokens.begin() + 1, hypothesis.tokens.end());
        return in_lower_case(to_code_points(decode_with_holes(lexicon, written)), "");
    };
    std::vector<Hypothesis>& all = first.hypotheses;
    const std::u32string with_holes = text_of(all[0]);
    const Hypothesis* best = nullptr;
    size_t least_removed = SIZE_MAX;
    for (const Hypothesis& other : second.hypotheses) {
        if (other.stop_reason != UNITY_STOP_EOS) continue;
        if (log_prob_of(other) < log_prob_of(all[0]) - max_loss_of_log_prob) continue;
        const std::u32string text = text_of(other);
        if (misspells(text, with_holes)) continue;
        const Change change(with_holes, text);
        if (change.drops_words(count_letters_around_holes(with_holes))) continue;
        const size_t num_removed = Change::size_of(change.removed);
        if (num_removed >= least_removed) continue;
        best = &other;
        least_removed = num_removed;
    }
    if (!best) return first;
    const auto is_best = [&](const Hypothesis& each) { return each.tokens == best->tokens; };
    all.erase(std::remove_if(all.begin(), all.end(), is_best), all.end());
    all.insert(all.begin(), *best);
    return first;
}

}  // namespace unity
