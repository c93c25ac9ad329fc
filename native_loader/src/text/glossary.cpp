#include "text/glossary.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/unicode.h"
#include "text/sentences.h"

namespace unity {
namespace {

// Whether a term that ends at `end` may take the place of the marks from `first` on that it
// touches. It may if it has each of them whole, as the term Node.js does, and parts no two tags.
bool may_cover(const std::vector<Mark>& marks, size_t first, size_t end) {
    for (size_t i = first; i < marks.size() && marks[i].start < end; ++i) {
        const size_t partner = marks[i].partner;
        if (marks[i].end > end) return false;
        if (partner != Mark::unpaired && (partner < first || marks[partner].end > end))
            return false;
    }
    return true;
}

bool ends_with_stop(View text) {
    return is_full_stop(text.back()) || is_other_terminator(text.back());
}

// Column 0 of `entries` has the terms, and column 1 their translations.
std::vector<std::u32string> column_of(const char* const* entries, size_t column) {
    std::vector<std::u32string> cells;
    for (; entries && entries[0]; entries += 2) {
        if (!entries[1]) bad_input("the term '", entries[0], "' has no translation");
        cells.emplace_back(trimmed(to_code_points(entries[column])));
    }
    return cells;
}

class Replacer {
  public:
    Replacer(std::u32string original, std::string_view language)
        : marks_(find_marks(original, language)), new_indices_(marks_.size()) {
        result_.original = std::move(original);
        for (const View sentence : split_sentences(result_.original, language)) {
            sentence_ends_.push_back(sentence.data() + sentence.size() - result_.original.data());
        }
    }

    GlossedText run(const TermIndex& terms, const std::vector<std::u32string>& translations) {
        while (position_ < result_.original.size()) {
            if (const std::optional<TermIndex::Match> term = longest_term(terms)) {
                replace(term->end, translations[term->id]);
            } else if (next_mark_ < marks_.size() && marks_[next_mark_].start == position_) {
                copy_mark();
            } else {
                result_.text += result_.original[position_++];
            }
        }
        for (Mark& mark : result_.marks) {
            if (mark.partner != Mark::unpaired) mark.partner = new_indices_[mark.partner];
        }
        return std::move(result_);
    }

  private:
    std::optional<TermIndex::Match> longest_term(const TermIndex& terms) const {
        for (const TermIndex::Match& match : terms.matches_at(result_.original, position_)) {
            if (may_cover(marks_, next_mark_, match.end)) return match;
        }
        return std::nullopt;
    }

    void replace(size_t end, View translation) {
        std::u32string& text = result_.text;
        // Two terms may touch in a script without spaces, and their translations must not.
        const bool follows_term =
            !result_.replacements.empty() && result_.replacements.back().end == text.size();
        if (follows_term && run_together(text.back(), translation.front())) text += ' ';
        result_.marks.push_back({text.size(), text.size() + translation.size(), Mark::term});
        text += translation;
        while (next_mark_ < marks_.size() && marks_[next_mark_].start < end) ++next_mark_;
        position_ = takes_full_stop(end) && !ends_with_stop(translation) ? end - 1 : end;
        result_.replacements.push_back({text.size(), position_});
    }

    // Whether the term that ends at `end` has a dot that ends its sentence too, as "U.S." may.
    bool takes_full_stop(size_t end) const {
        return end - position_ > 1 && is_full_stop(result_.original[end - 1]) &&
               std::binary_search(sentence_ends_.begin(), sentence_ends_.end(), end);
    }

    void copy_mark() {
        const Mark& mark = marks_[next_mark_];
        const size_t start = result_.text.size(), length = mark.end - mark.start;
        new_indices_[next_mark_++] = result_.marks.size();
        result_.marks.push_back({start, start + length, mark.kind, mark.partner});
        result_.text.append(result_.original, mark.start, length);
        position_ = mark.end;
    }

    const std::vector<Mark> marks_;
    std::vector<size_t> new_indices_;
    std::vector<size_t> sentence_ends_;
    GlossedText result_;
    size_t position_ = 0;
    size_t next_mark_ = 0;
};

}  // namespace

View GlossedText::original_of(View part) const {
    const auto original_position = [&](size_t position) {
        const auto next =
            std::partition_point(replacements.begin(), replacements.end(),
                                 [&](const Replacement& each) { return each.end <= position; });
        if (next == replacements.begin()) return position;
        const Replacement& last = *(next - 1);
        return std::min(original.size(), last.original_end + (position - last.end));
    };
    const size_t offset = part.data() - text.data();
    const size_t start = original_position(offset);
    return View(original).substr(start, original_position(offset + part.size()) - start);
}

Glossary::Glossary(const char* const* entries)
    : Glossary(column_of(entries, 0), column_of(entries, 1)) {}

// A word may have capitals in a heading, but a name such as Apple is not the word "apple".
Glossary::Glossary(const std::vector<std::u32string>& terms,
                   std::vector<std::u32string> translations)
    : terms_(terms, TermIndex::Capitals::required), translations_(std::move(translations)) {
    for (size_t id = 0; id < terms.size(); ++id) {
        if (!translations_[id].empty()) continue;
        bad_input("the term '", to_utf8(terms[id]), "' has no translation");
    }
    for (const auto& [first, second] : terms_.repeats()) {
        if (translations_[first] == translations_[second]) continue;
        bad_input("the term '", to_utf8(terms[first]), "' has two translations: '",
                  to_utf8(translations_[first]), "' and '", to_utf8(translations_[second]), "'");
    }
}

GlossedText Glossary::apply(std::u32string original, std::string_view language) const {
    if (empty()) return {original, original, find_marks(original, language), {}};
    return Replacer(std::move(original), language).run(terms_, translations_);
}

}  // namespace unity
