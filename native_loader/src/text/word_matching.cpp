#include "text/word_matching.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "text/letter_case.h"

namespace unity {
namespace {

using Bigram = std::pair<char32_t, char32_t>;

// How much likeness, which is from 0 to 1, it costs to lie a whole sentence from the expected
// place.
constexpr double distance_cost = 0.5;
// A symbol weighs as much as a word of this many letters.
constexpr size_t symbol_weight = 8;

// The pairs of neighbouring letters in a word, with a space at either end.
std::vector<Bigram> bigrams_of(const Words& words, size_t index) {
    const Range word = words.all[index];
    const char32_t first = words.text[word.start];
    if (first >= first_symbol) return std::vector<Bigram>(symbol_weight, {first, first});
    std::vector<Bigram> bigrams;
    char32_t previous = ' ';
    for (size_t i = word.start; i < word.end; ++i) {
        bigrams.emplace_back(previous, lower_case(words.text[i]));
        previous = bigrams.back().second;
    }
    bigrams.emplace_back(previous, ' ');
    return bigrams;
}

// Dice's coefficient between the bigrams of a clue and those of a growing run of words.
class Likeness {
  public:
    explicit Likeness(View clue) {
        const Words words(clue);
        num_words = words.all.size();
        for (size_t i = 0; i < num_words; ++i) {
            for (const Bigram& bigram : bigrams_of(words, i)) {
                ++counts_[bigram].in_clue;
                ++clue_size_;
            }
        }
    }

    void start_run() {
        for (auto& [bigram, count] : counts_) count.in_run = 0;
        run_size_ = num_shared_ = 0;
    }

    // Returns the likeness of the run with this word.
    double add(const std::vector<Bigram>& word) {
        run_size_ += word.size();
        for (const Bigram& bigram : word) {
            const auto found = counts_.find(bigram);
            if (found == counts_.end()) continue;
            if (++found->second.in_run <= found->second.in_clue) ++num_shared_;
        }
        return 2.0 * num_shared_ / (clue_size_ + run_size_);
    }

    size_t num_words;

  private:
    struct Count {
        size_t in_clue = 0;
        size_t in_run = 0;
    };

    std::map<Bigram, Count> counts_;
    size_t clue_size_ = 0;
    size_t run_size_ = 0;
    size_t num_shared_ = 0;
};

// The length of the word that starts `text`, or 0.
size_t word_length(View text) {
    if (text[0] >= first_symbol) return 1;
    if (!is_word_character(text[0])) return 0;
    if (is_unspaced(text[0])) return grapheme_length(text);
    size_t length = 1;
    for (; length < text.size(); ++length) {
        const char32_t c = text[length];
        const bool is_inside_number = is_one_of(c, U".,:") && is_number(text[length - 1]) &&
                                      length + 1 < text.size() && is_number(text[length + 1]);
        if (!is_inside_number && (!is_word_character(c) || is_unspaced(c))) break;
    }
    return length;
}

}  // namespace

Words::Words(View whole) : text(whole) {
    for (size_t start = 0; start < text.size();) {
        const size_t length = word_length(text.substr(start));
        if (length) all.push_back({start, start + length});
        start += std::max<size_t>(1, length);
    }
}

Range Words::touched_by(Range range) const {
    const auto first = std::partition_point(
        all.begin(), all.end(), [&](const Range& word) { return word.end <= range.start; });
    const auto end = std::partition_point(
        first, all.end(), [&](const Range& word) { return word.start < range.end; });
    const size_t first_index = first - all.begin();
    return {first_index, range.start == range.end ? first_index : end - all.begin()};
}

Range Words::characters_of(Range indices) const {
    return {all[indices.start].start, all[indices.end - 1].end};
}

double Words::share_before(size_t position) const {
    if (all.empty()) return 0;
    const auto [start, end] = characters_of({0, all.size()});
    return double(std::clamp(position, start, end) - start) / (end - start);
}

std::optional<Range> find_words(const Words& words, Range within, const WordQuery& query,
                                const std::function<std::optional<Range>(Range)>& accept) {
    std::vector<Likeness> clues(query.clues.begin(), query.clues.end());
    size_t longest_run = 0;
    for (const Likeness& clue : clues) longest_run = std::max(longest_run, 2 * clue.num_words + 3);
    std::vector<std::vector<Bigram>> bigrams;
    for (size_t i = within.start; i < within.end; ++i) bigrams.push_back(bigrams_of(words, i));

    std::optional<Range> best;
    double best_score = -INFINITY;
    for (size_t first = within.start; first < within.end; ++first) {
        for (Likeness& clue : clues) clue.start_run();
        for (size_t last = first; last < std::min(within.end, first + longest_run); ++last) {
            double likeness = 0;
            for (Likeness& clue : clues) {
                likeness = std::max(likeness, clue.add(bigrams[last - within.start]));
            }
            const Range run = words.characters_of({first, last + 1});
            const double distance = (std::abs(words.share_before(run.start) - query.start_share) +
                                     std::abs(words.share_before(run.end) - query.end_share)) /
                                    2;
            const double score = likeness - distance_cost * distance;
            if (score <= best_score) continue;
            if (const std::optional<Range> accepted = accept(run)) {
                best = accepted;
                best_score = score;
            }
        }
    }
    return best;
}

bool is_unspaced(char32_t c) {
    const bool is_southeast_asian = (c >= 0xe00 && c <= 0x109f) || (c >= 0x1780 && c <= 0x17ff);
    const bool is_kana_or_han = (c >= 0x3000 && c <= 0x9fff) || (c >= 0xf900 && c <= 0xfaff) ||
                                (c >= 0x20000 && c <= 0x3ffff);
    return is_southeast_asian || is_kana_or_han || (c >= 0xff00 && c <= 0xff9f);
}

}  // namespace unity
