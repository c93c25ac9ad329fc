#include "tasks/translate/lost_sentences.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "text/letter_case.h"
#include "text/scripts.h"
#include "text/word_matching.h"

namespace unity {
namespace {

// Fewer words than this before a stop are a title or an initial, as in "Ask Dr."
constexpr size_t min_words_of_sentence = 3;
// A part is lost if the whole translation has less than this share of the part's own...
constexpr double max_share_found = 0.5;
// ...and is shorter than those of all the parts by more than this share of it.
constexpr double min_share_missing = 0.5;
constexpr double max_extra_growth = 1.5;
// Unrelated sentences of one language share up to about this much, in their endings and small
// words.
constexpr double max_share_by_chance = 0.2;
// Two forms of a word, such as "Fernseher" and "Fernsehen", start with this many of the same
// letters.
constexpr size_t stem_length = 5;

// Each run of three letters in the words of a text. Two wordings of one sentence share many.
class Trigrams {
  public:
    explicit Trigrams(View text) {
        std::u32string letters = U" ";
        for (const Range& word : Words(text).all) {
            for (const char32_t c : part(text, word)) letters += lower_case(c);
            if (!is_unspaced(letters.back())) letters += ' ';
        }
        for (size_t i = 0; i + 3 <= letters.size(); ++i) all_.insert(letters.substr(i, 3));
    }

    size_t size() const { return all_.size(); }

    // Removes those that `other` has too, and returns how many they were.
    size_t remove(const Trigrams& other) {
        const size_t old_size = size();
        for (const std::u32string& trigram : other.all_) {
            if (const auto found = all_.find(trigram); found != all_.end()) all_.erase(found);
        }
        return old_size - size();
    }

  private:
    std::multiset<std::u32string> all_;
};

size_t count_words(View text) {
    size_t count = 0;
    bool has_letter = false;
    for (const char32_t c : text) {
        if (is_space(c) || is_unspaced(c)) has_letter = false;
        if (has_letter || !(is_word_character(c) || c == scripts::object_replacement)) continue;
        has_letter = true;
        ++count;
    }
    return count;
}

// Whether the space at `position` follows a stop and any closing marks.
bool follows_stop(View sentence, size_t position) {
    while (position > 0 && is_quote_or_bracket(sentence[position - 1])) --position;
    const char32_t c = position > 0 ? sentence[position - 1] : ' ';
    return is_full_stop(c) || is_other_terminator(c) || c == U'…';
}

// Given a fragment, a model may make up the rest of a sentence. So no part's translation counts as
// much longer, for its source, than that of the longest part is.
std::vector<double> believable_sizes(const std::vector<TranslatedPart>& parts,
                                     const std::vector<Trigrams>& trigrams) {
    const auto is_shorter = [](const TranslatedPart& a, const TranslatedPart& b) {
        return a.source.size() < b.source.size();
    };
    const size_t longest = std::max_element(parts.begin(), parts.end(), is_shorter) - parts.begin();
    const double growth = double(trigrams[longest].size()) / parts[longest].source.size();
    std::vector<double> sizes;
    for (size_t i = 0; i < parts.size(); ++i) {
        sizes.push_back(std::min<double>(trigrams[i].size(),
                                         max_extra_growth * growth * parts[i].source.size()));
    }
    return sizes;
}

View opening_word(View text) {
    const Words words(text);
    return words.all.empty() ? View() : part(text, words.all.front());
}

View final_word(View text) {
    const Words words(text);
    return words.all.empty() ? View() : part(text, words.all.back());
}

// Whether the translation starts as the first part's own does, and not as the second's.
bool starts_with_first_part(View translation, const std::vector<TranslatedPart>& parts) {
    const View word = opening_word(translation);
    return word == opening_word(parts[0].translation) && word != opening_word(parts[1].translation);
}

// Whether the translation ends with the very word that stands before the sentence's last part.
bool ends_before_last_part(View translation, const std::vector<TranslatedPart>& parts) {
    const View word = final_word(parts[parts.size() - 2].source);
    return is_upper_case(parts.back().source[0]) && final_word(translation) == word;
}

// Whether the last part is written as a sentence ("Sit down.") and not as a name ("Air Force."),
// and the translation ends as that of the part before it does.
bool lacks_last_sentence(View translation, const std::vector<TranslatedPart>& parts) {
    const View source = parts.back().source;
    const View last = final_word(source);
    if (!is_upper_case(source[0]) || last.empty() || !is_lower_case(last[0])) return false;
    const View word = final_word(parts[parts.size() - 2].translation);
    return final_word(translation).substr(0, stem_length) == word.substr(0, stem_length);
}

// A model may answer two sentences with a text of its own, which is long enough to hide their loss.
// A name that it copied from the source shows that it did not.
bool is_made_up(Trigrams whole, const std::vector<TranslatedPart>& parts,
                const std::vector<Trigrams>& trigrams) {
    size_t size = 0, num_found = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
        size += trigrams[i].size();
        num_found += whole.remove(trigrams[i]);
        num_found += whole.remove(Trigrams(parts[i].source));
    }
    return num_found < max_share_by_chance * size;
}

}  // namespace

std::vector<Range> parts_between_stops(View sentence) {
    std::vector<Range> parts;
    const size_t end_of_letters =
        sentence.rend() - std::find_if(sentence.rbegin(), sentence.rend(), is_letter);
    size_t start = 0, last_stop = 0, num_words = 0;
    for (size_t i = 1; i < end_of_letters; ++i) {
        if (!is_space(sentence[i]) || !follows_stop(sentence, i)) continue;
        num_words += count_words(part(sentence, {last_stop, i}));
        last_stop = i;
        if (num_words < min_words_of_sentence) continue;
        parts.push_back({start, i});
        start = i + 1;
        num_words = 0;
    }
    parts.push_back({start, sentence.size()});
    return parts;
}

Loss find_loss(View translation, const std::vector<TranslatedPart>& parts) {
    const Trigrams whole(translation);
    std::vector<Trigrams> trigrams;
    for (const TranslatedPart& each : parts) trigrams.emplace_back(each.translation);
    if (is_made_up(whole, parts, trigrams)) return {1};
    const std::vector<double> sizes = believable_sizes(parts, trigrams);
    const double num_missing = std::accumulate(sizes.begin(), sizes.end(), 0.0) - whole.size();
    for (size_t i = 0; i < parts.size(); ++i) {
        if (i == 0 && starts_with_first_part(translation, parts)) continue;
        const double size = sizes[i];
        Trigrams unexplained = whole;
        for (size_t other = 0; other < parts.size(); ++other) {
            if (other != i) unexplained.remove(trigrams[other]);
        }
        // A fragment may well be translated otherwise beside the rest, as in "U.S. Army".
        const bool is_last = i + 1 == parts.size(), is_inner = i > 0 && !is_last;
        const bool is_fragment = is_inner || count_words(parts[i].source) < min_words_of_sentence;
        const bool may_be_reworded = is_fragment && unexplained.size() >= max_share_found * size;
        const bool is_too_short = num_missing > min_share_missing * size && !may_be_reworded;
        if (unexplained.remove(trigrams[i]) >= max_share_found * size) continue;
        if (is_too_short || (is_last && ends_before_last_part(translation, parts))) {
            return {std::max<size_t>(i, 1)};
        }
        if (is_last && lacks_last_sentence(translation, parts)) {
            if (num_missing > min_share_missing * size) return {i};
            return {std::nullopt, true};
        }
    }
    return {};
}

}  // namespace unity
