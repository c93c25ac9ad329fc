#include "text/glossary.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/unicode.h"

namespace unity {
namespace {

using View = std::u32string_view;

// Whether a term that ends at `end` may take the place of the marks from `first` on that it
// touches. It may if they are whole names, such as Node.js.
bool may_cover(const std::vector<Mark>& marks, size_t first, size_t end) {
    for (size_t i = first; i < marks.size() && marks[i].start < end; ++i) {
        if (marks[i].kind != Mark::literal || marks[i].end > end) return false;
    }
    return true;
}

class Replacer {
  public:
    Replacer(std::u32string original, std::string_view language)
        : marks_(find_marks(original, language)), new_indices_(marks_.size()) {
        result_.original = std::move(original);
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
        result_.replacements.push_back({text.size(), end});
        position_ = end;
        while (next_mark_ < marks_.size() && marks_[next_mark_].start < end) ++next_mark_;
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

Glossary::Glossary(const char* const* entries) {
    using FirstLetter = TermIndex::FirstLetter;
    for (; entries && entries[0]; entries += 2) {
        const std::u32string term(trimmed(to_code_points(entries[0])));
        const std::u32string translation(trimmed(to_code_points(entries[1] ? entries[1] : "")));
        const size_t id = terms_.add(term, FirstLetter::as_given, translations_.size());
        if (translation.empty()) bad_input("the term '", to_utf8(term), "' has no translation");
        if (id < translations_.size()) {
            if (translations_[id] == translation) continue;
            bad_input("the term '", to_utf8(term), "' has two translations: '",
                      to_utf8(translations_[id]), "' and '", to_utf8(translation), "'");
        }
        // A word may start a sentence, but a name such as Apple is not the word "apple".
        if (is_lower_case(term[0])) terms_.add(term, FirstLetter::either_case, id);
        translations_.push_back(translation);
    }
}

GlossedText Glossary::apply(std::u32string original, std::string_view language) const {
    if (empty()) return {original, original, find_marks(original, language), {}};
    return Replacer(std::move(original), language).run(terms_, translations_);
}

}  // namespace unity
