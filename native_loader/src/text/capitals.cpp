#include "text/capitals.h"

#include <algorithm>

#include "text/letter_case.h"
#include "text/ordinary_case.h"
#include "text/word_matching.h"

namespace unity {
namespace {

// A sentence is in capitals as a whole if this share of its letters are.
constexpr double share_of_whole = 0.75;

}  // namespace

Capitals::Capitals(const Sentence& sentence) : sentence_(sentence) {
    const View written = sentence.as_written;
    if (written == sentence.plain) return;
    const auto num_letters = std::count_if(written.begin(), written.end(), is_letter);
    const auto num_capitals = std::count_if(written.begin(), written.end(), is_upper_case);
    is_whole_ = num_capitals >= share_of_whole * num_letters;

    bool is_in_stretch = false;
    for (const Range& range : Words(written).all) {
        const View word = part(written, range);
        if (word != part(sentence.plain, range)) {
            if (!is_in_stretch) stretches_.push_back(range);
            stretches_.back().end = range.end;
            is_in_stretch = true;
        } else if (!is_in_capitals(word) && std::any_of(word.begin(), word.end(), is_letter)) {
            small_words_.push_back(word);
            is_in_stretch = false;
        }
    }
    if (is_whole_) stretches_.clear();
}

std::vector<std::u32string> Capitals::phrases() const {
    std::vector<std::u32string> all;
    for (const Range& stretch : stretches_) {
        std::u32string& phrase = all.emplace_back(part(sentence_.plain, stretch));
        phrase.erase(std::remove(phrase.begin(), phrase.end(), word_slot), phrase.end());
    }
    return all;
}

std::u32string Capitals::restore(std::u32string translation, const Phrases& phrases,
                                 std::string_view language) const {
    if (stretches_.empty()) return restore_if_whole(translation, language);
    const Words source(sentence_.plain);
    const std::vector<std::u32string> own_phrases = this->phrases();
    for (size_t i = 0; i < stretches_.size(); ++i) {
        const WordQuery query{{own_phrases[i], phrases.at(own_phrases[i])},
                              source.share_before(stretches_[i].start),
                              source.share_before(stretches_[i].end)};
        const Words target(translation);
        const auto any_run = [](Range run) { return run; };
        if (const auto found = find_words(target, {0, target.all.size()}, query, any_run)) {
            translation.replace(found->start, found->end - found->start,
                                in_capitals(part(translation, *found), language));
        }
    }
    return translation;
}

std::u32string Capitals::restore_if_whole(View words, std::string_view language) const {
    if (!is_whole_) return std::u32string(words);
    std::u32string result;
    size_t done = 0;
    for (const Range& range : Words(words).all) {
        if (!std::count(small_words_.begin(), small_words_.end(), part(words, range))) continue;
        result += in_capitals(part(words, {done, range.start}), language);
        result += part(words, range);
        done = range.end;
    }
    return result + in_capitals(words.substr(done), language);
}

}  // namespace unity
