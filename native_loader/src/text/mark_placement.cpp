#include "text/mark_placement.h"

#include <algorithm>
#include <cmath>

#include "base/unicode.h"
#include "text/word_matching.h"

namespace unity {
namespace {

// In choosing the place of a single mark, what it is worth to follow punctuation as it did, or the
// same word. Both are in shares of the sentence's length.
constexpr double punctuation_bonus = 0.25;
constexpr double same_word_bonus = 0.5;

bool opens_pair(const Sentence& sentence, size_t index) {
    return sentence.marks[index].partner != Mark::unpaired && sentence.marks[index].partner > index;
}

Range inside_pair(const Sentence& sentence, size_t opening) {
    return {sentence.marks[opening].offset, sentence.marks[sentence.marks[opening].partner].offset};
}

bool is_punctuation(char32_t c) {
    return c < first_symbol && !is_space(c) && !is_word_character(c);
}

class Placer {
  public:
    Placer(const Sentence& sentence, View source, View translation, const Phrases& phrases)
        : sentence_(sentence), source_(source), target_(translation), phrases_(phrases) {}

    std::u32string run() {
        write({0, sentence_.marks.size()}, {0, source_.text.size()}, {0, target_.text.size()});
        return std::move(result_);
    }

  private:
    struct Placed {
        size_t mark;
        Range range;  // Of the translation. It is empty for a single mark.
    };

    // Writes the `target` range of the translation, with the marks of these indices in it.
    void write(Range marks, Range source, Range target) {
        size_t done = target.start;
        for (const auto& [index, range] : placed(marks, source, target)) {
            const InnerMark& mark = sentence_.marks[index];
            const size_t start = std::max(done, range.start);
            result_ += part(target_.text, {done, start});
            done = std::max(start, range.end);
            if (opens_pair(sentence_, index)) {
                result_ += mark.text;
                write({index + 1, mark.partner}, inside_pair(sentence_, index), {start, done});
                result_ += sentence_.marks[mark.partner].text;
                continue;
            }
            if (mark.has_space_before && !is_inside_unspaced_text(start)) result_ += ' ';
            result_ += mark.text;
            if (mark.stands_for_space && done < target.end && target_.text[done] == ' ') ++done;
        }
        result_ += part(target_.text, {done, target.end});
    }

    bool is_inside_unspaced_text(size_t position) const {
        const View text = target_.text;
        return position > 0 && position < text.size() && is_unspaced(text[position - 1]) &&
               is_unspaced(text[position]);
    }

    // The places of the outermost among `marks`, in the translation's order.
    std::vector<Placed> placed(Range marks, Range source, Range target) const {
        std::vector<Placed> all;
        std::vector<Range> taken;
        std::vector<size_t> singles;
        for (size_t i = marks.start; i < marks.end; ++i) {
            const Mark::Kind kind = sentence_.marks[i].kind;
            if (stands_for_word(kind) || kind == Mark::apostrophe) continue;
            const bool is_pair = opens_pair(sentence_, i);
            if (const auto found = is_pair ? find_pair(i, source, target, taken) : std::nullopt) {
                all.push_back({i, *found});
                taken.push_back(*found);
            } else {
                singles.push_back(i);
            }
            if (is_pair) i = sentence_.marks[i].partner;
        }
        // These keep their order, as one may close what an earlier sentence opened.
        size_t position = target.start;
        for (const size_t index : singles) {
            position =
                std::clamp(find_position(sentence_.marks[index].offset), position, target.end);
            for (const Range& pair : taken) {
                if (position > pair.start && position < pair.end) position = pair.end;
            }
            all.push_back({index, {position, position}});
        }
        std::stable_sort(all.begin(), all.end(), [](const Placed& a, const Placed& b) {
            return std::pair(a.range.start, a.range.end) < std::pair(b.range.start, b.range.end);
        });
        return all;
    }

    std::optional<Range> find_pair(size_t opening, Range outer_source, Range outer_target,
                                   const std::vector<Range>& taken) const {
        const Range inside = inside_pair(sentence_, opening);
        if (inside.start == inside.end) return std::nullopt;
        const auto if_free = [&](Range range) -> std::optional<Range> {
            range = {std::max(range.start, outer_target.start),
                     std::min(range.end, outer_target.end)};
            const auto overlaps = [&](const Range& other) {
                return other.start < range.end && range.start < other.end;
            };
            if (range.start >= range.end || std::any_of(taken.begin(), taken.end(), overlaps)) {
                return std::nullopt;
            }
            return range;
        };
        const auto find_same_text = [&](Range within) -> std::optional<Range> {
            const View text = part(source_.text, inside), area = target_.text.substr(0, within.end);
            for (size_t at = area.find(text, within.start); at != View::npos;
                 at = area.find(text, at + 1)) {
                if (const auto found = if_free({at, at + text.size()})) return found;
            }
            return std::nullopt;
        };

        const Range indices = source_.touched_by(inside);
        if (indices.start == indices.end) return find_same_text(outer_target);
        const Range words = source_.characters_of(indices);
        const bool is_part_of_word = words.start < inside.start || words.end > inside.end;
        const auto accept = [&](Range run) {
            // As in H<sub>2</sub>O.
            const auto same = is_part_of_word ? find_same_text(run) : std::nullopt;
            if (same) return same;
            const auto wide = if_free(with_punctuation(run, words, inside));
            return wide ? wide : if_free(run);
        };

        const Range candidates = target_.touched_by(outer_target);
        if (candidates.start == candidates.end) return std::nullopt;
        const Range outer_indices = source_.touched_by(outer_source);
        if (indices.start == outer_indices.start && indices.end == outer_indices.end) {
            return accept(target_.characters_of(candidates));
        }
        return find_words(target_, candidates, query_for(words), accept);
    }

    WordQuery query_for(Range words) const {
        const std::u32string phrase(part(source_.text, words));
        WordQuery query{
            {phrase}, source_.share_before(words.start), source_.share_before(words.end)};
        // A phrase without letters was not asked for, though another sentence may have asked for
        // it.
        const std::u32string key = without_symbols(phrase);
        const auto found = phrases_.find(key);
        if (found != phrases_.end() && std::any_of(key.begin(), key.end(), is_letter)) {
            std::u32string& clue = query.clues.emplace_back(found->second);
            std::copy_if(phrase.begin(), phrase.end(), std::back_inserter(clue),
                         [](char32_t c) { return c >= first_symbol; });
        }
        return query;
    }

    // Widens `run` over the punctuation beside it, where the pair held such punctuation too.
    Range with_punctuation(Range run, Range source_words, Range inside) const {
        if (inside.start < source_words.start &&
            is_punctuation(source_.text[source_words.start - 1])) {
            run.start = start_of_punctuation(run.start);
        }
        if (inside.end > source_words.end && is_punctuation(source_.text[source_words.end])) {
            run.end = end_of_punctuation(run.end);
        }
        return run;
    }

    size_t start_of_punctuation(size_t position) const {
        while (position > 0 && is_punctuation(target_.text[position - 1])) --position;
        return position;
    }

    size_t end_of_punctuation(size_t position) const {
        while (position < target_.text.size() && is_punctuation(target_.text[position])) ++position;
        return position;
    }

    // Where in the translation a single mark goes that stood at `offset` in the source.
    size_t find_position(size_t offset) const {
        const size_t num_before = source_.touched_by({0, offset}).end;
        if (num_before == 0 || target_.all.empty()) return 0;
        if (offset == source_.text.size()) return target_.text.size();
        const Range previous = source_.all[num_before - 1];
        const bool follows_punctuation =
            offset > previous.end && is_punctuation(source_.text[previous.end]);
        const double share = source_.share_before(std::min(offset, previous.end));

        size_t best = 0;
        double best_score = -INFINITY;
        for (size_t i = 0; i < target_.all.size(); ++i) {
            const Range word = target_.all[i];
            const size_t end = end_of_punctuation(word.end);
            const bool is_joined = i + 1 < target_.all.size() && target_.all[i + 1].start == end;
            if (is_joined && !is_unspaced(target_.text[end])) continue;  // As in "l'eau".
            double score = -std::abs(target_.share_before(word.end) - share);
            if (follows_punctuation && end > word.end) score += punctuation_bonus;
            if (part(target_.text, word) == part(source_.text, previous)) score += same_word_bonus;
            if (score <= best_score) continue;
            best_score = score;
            best = follows_punctuation || i + 1 < target_.all.size() ? end : word.end;
        }
        const bool leads_word = is_space(source_.text[offset - 1]);
        const bool has_space = best < target_.text.size() && is_space(target_.text[best]);
        return best + (leads_word && has_space);
    }

    const Sentence& sentence_;
    const Words source_;
    const Words target_;
    const Phrases& phrases_;
    std::u32string result_;
};

}  // namespace

std::vector<std::u32string> marked_phrases(const Sentence& sentence, const StandIns& stand_ins) {
    const Words source(stand_ins.source());
    std::vector<std::u32string> phrases;
    for (size_t i = 0; i < sentence.marks.size(); ++i) {
        if (!opens_pair(sentence, i)) continue;
        const Range indices = source.touched_by(inside_pair(sentence, i));
        const size_t num_words = indices.end - indices.start;
        if (num_words == 0 || num_words == source.all.size()) continue;
        std::u32string phrase = without_symbols(part(source.text, source.characters_of(indices)));
        if (std::any_of(phrase.begin(), phrase.end(), is_letter))
            phrases.push_back(std::move(phrase));
    }
    return phrases;
}

std::u32string place_marks(const Sentence& sentence, const StandIns& stand_ins, View translation,
                           const Phrases& phrases) {
    return Placer(sentence, stand_ins.source(), translation, phrases).run();
}

}  // namespace unity
