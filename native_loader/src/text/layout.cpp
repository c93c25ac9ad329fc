#include "text/layout.h"

#include <algorithm>

#include "base/unicode.h"
#include "text/full_stops.h"
#include "text/mark_syntax.h"
#include "text/sentences.h"
#include "text/word_matching.h"

namespace unity {
namespace {

bool is_blank(char32_t c) {
    return is_space(c) || is_invisible(c);
}

// In a chat, an emoji often stands for the stop: "Good morning ☀️ How are you".
std::vector<Mark> with_emoji_as_stops(std::vector<Mark> marks, View text, const WordLists& lists) {
    for (Mark& mark : marks) {
        const View from_mark = text.substr(mark.start), after = text.substr(mark.end);
        if (mark.kind != Mark::gap || after.substr(0, 1) != U" ") continue;
        // After one word it is more likely a verb: "I ❤️ New York".
        const View before = text.substr(0, mark.start - std::min<size_t>(mark.start, 2));
        if (before.rfind(' ') == View::npos) continue;
        const bool is_face = emoji_length(from_mark) || typed_emoji_length(from_mark);
        if (is_face && !is_one_of(from_mark[0], U"©®™") &&
            starts_with_starter(after.substr(1), lists)) {
            mark.kind = Mark::boundary;
        }
    }
    return marks;
}

// A text without its marks, and the way back from it.
struct PlainText {
    PlainText(const MarkedText& whole, const std::vector<Mark>& marks)
        : source(whole.written), recased(whole.recased) {
        size_t position = 0;
        for (size_t i = 0; i < marks.size(); ++i) {
            const Mark& mark = marks[i];
            const bool has_space = mark.start > position && owns_space_before(marks, i);
            copy({position, mark.start - has_space});
            const View spelling = part(source, {mark.start, mark.end});
            inner.push_back({spelling, mark.kind, text.size(), mark.partner, has_space, false});
            add_stand_in(marks, i);
            position = mark.end;
        }
        copy({position, source.size()});
    }

    View source;
    View recased;
    std::u32string text;
    std::u32string as_written;
    std::vector<Range> origins;    // For each character of `text`.
    std::vector<InnerMark> inner;  // For each mark, with offsets in the whole of `text`.

  private:
    // In "Hello 🐈." the space belongs to the mark. In "Use <b>.NET</b>" it does not.
    bool owns_space_before(const std::vector<Mark>& marks, size_t index) const {
        const Mark& first = marks[index];
        if (source[first.start - 1] != ' ') return false;
        if (first.partner != Mark::unpaired && first.partner > index) return false;
        size_t position = first.start;
        for (; index < marks.size() && marks[index].start == position; ++index) {
            if (marks[index].kind != Mark::silent && marks[index].kind != Mark::gap) return false;
            position = marks[index].end;
        }
        const View next = source.substr(position, 2);
        if (next.empty() || !is_one_of(next[0], U" .,;:!?)")) return false;
        return next[0] != '.' || !is_ascii_alphanumeric(next.back());
    }

    void add(char32_t c, Range origin) {
        text += c;
        as_written += c;
        origins.push_back(origin);
    }

    void copy(Range range) {
        text += part(recased, range);
        as_written += part(source, range);
        for (size_t i = range.start; i < range.end; ++i) origins.push_back({i, i + 1});
    }

    void add_stand_in(const std::vector<Mark>& marks, size_t index) {
        const Mark& mark = marks[index];
        const Range origin{mark.start, mark.end};
        if (stands_for_word(mark.kind)) add(word_slot, origin);
        if (mark.kind == Mark::apostrophe) add('\'', origin);
        if (mark.kind == Mark::boundary) add('\n', origin);
        if (mark.kind != Mark::gap || text.empty() || is_space(text.back())) return;
        const char32_t next = mark.end < source.size() ? source[mark.end] : ' ';
        if (is_space(next) || is_one_of(next, U".,;:!?)")) return;
        const bool is_emoji = emoji_length(source.substr(mark.start));
        if (is_emoji && is_unspaced(text.back()) && is_unspaced(next)) return;
        inner.back().stands_for_space = true;
        add(' ', origin);
    }
};

class Builder {
  public:
    Builder(const MarkedText& whole, const std::function<bool(const Sentence&)>& fits)
        : text_(whole.written),
          fits_(fits),
          marks_(with_emoji_as_stops(whole.marks, whole.recased, WordLists(whole.language))),
          plain_(whole, marks_) {}

    Layout build(std::string_view language, const std::set<size_t>& ends) {
        for (const View sentence : split_sentences(plain_.text, language)) {
            size_t start = sentence.data() - plain_.text.data();
            const size_t end = start + sentence.size();
            for (auto cut = ends.upper_bound(start); cut != ends.end() && *cut < end; ++cut) {
                add(language_within({start, *cut}));
                start = *cut;
            }
            add(language_within({start, end}));
        }
        layout_.ending = text_.substr(source_done_);
        return std::move(layout_);
    }

  private:
    View plain(Range range) const { return part(plain_.text, range); }

    // The index of the first mark that starts at or after `position` in the source.
    size_t mark_from(size_t position) const {
        const auto is_before = [&](const Mark& mark) { return mark.start < position; };
        return std::partition_point(marks_.begin(), marks_.end(), is_before) - marks_.begin();
    }

    Range trimmed(Range range) const {
        while (range.start < range.end && is_blank(plain_.text[range.start])) ++range.start;
        while (range.start < range.end && is_blank(plain_.text[range.end - 1])) --range.end;
        return range;
    }

    // Leaves out list marks, and placeholders at either end that are no part of the grammar.
    Range language_within(Range range) const {
        range = trimmed(range);
        while (const size_t length = label_length(range)) {
            range = trimmed({range.start + length, range.end});
        }
        // As in "Name: %s".
        while (range.end - range.start > 1 && plain_.text[range.end - 1] == word_slot) {
            const Range rest = trimmed({range.start, range.end - 1});
            if (!is_one_of(plain_.text[rest.end - 1], U":：")) break;
            range = rest;
        }
        return range;
    }

    // The length of a list mark, or of a label such as "%s: ", that starts the range.
    size_t label_length(Range range) const {
        const View sentence = plain(range);
        if (sentence.size() < 3 || sentence[0] != word_slot) return list_mark_length(sentence);
        if (sentence.substr(1, 2) == U": ") return 2;
        const Mark& mark = marks_[mark_from(plain_.origins[range.start].start)];
        return mark.kind == Mark::literal && sentence[1] == ' ' && is_upper_case(sentence[2]);
    }

    void add(Range range) {
        if (range.start == range.end) return;
        const Range source = source_of(range);
        Sentence sentence = sentence_at(range, source);
        if (range.end - range.start > 1 && !fits_(sentence)) {
            const size_t middle = best_cut(range);
            add(trimmed({range.start, middle}));
            return add(trimmed({middle, range.end}));
        }
        const size_t joint = first_opening({source_done_, source.start});
        sentence.after_previous = text_.substr(source_done_, joint - source_done_);
        sentence.before = text_.substr(joint, source.start - joint);
        const View between = plain({plain_done_, range.start});
        sentence.touches_previous =
            !layout_.sentences.empty() && std::all_of(between.begin(), between.end(), is_invisible);
        layout_.sentences.push_back(std::move(sentence));
        source_done_ = source.end;
        plain_done_ = range.end;
    }

    // Where the plain text came from, with any mark at its edge whose partner is inside it.
    Range source_of(Range range) const {
        Range source{plain_.origins[range.start].start, plain_.origins[range.end - 1].end};
        for (size_t i = mark_from(source.start), end = mark_from(source.end); i < end; ++i) {
            if (marks_[i].partner == Mark::unpaired) continue;
            const size_t offset = plain_.inner[marks_[i].partner].offset;
            const Mark& partner = marks_[marks_[i].partner];
            if (offset < range.start || offset > range.end || partner.start < source_done_)
                continue;
            source = {std::min(source.start, partner.start), std::max(source.end, partner.end)};
        }
        return source;
    }

    Sentence sentence_at(Range range, Range source) const {
        Sentence sentence{};
        sentence.source = part(text_, source);
        sentence.plain = plain(range);
        sentence.as_written = part(plain_.as_written, range);
        sentence.offset = range.start;
        const size_t first = mark_from(source.start), end = mark_from(source.end);
        for (size_t i = first; i < end; ++i) {
            InnerMark mark = plain_.inner[i];
            mark.offset = std::clamp(mark.offset, range.start, range.end) - range.start;
            const bool is_pair = mark.partner >= first && mark.partner < end;
            mark.partner = is_pair ? mark.partner - first : Mark::unpaired;
            sentence.marks.push_back(mark);
        }
        return sentence;
    }

    size_t first_opening(Range source) const {
        for (size_t i = mark_from(source.start), end = mark_from(source.end); i < end; ++i) {
            if (marks_[i].partner != Mark::unpaired && marks_[i].partner >= end)
                return marks_[i].start;
        }
        return source.end;
    }

    // In the middle half: after a clause if possible, or else between words.
    size_t best_cut(Range range) const {
        const size_t size = range.end - range.start, middle = range.start + size / 2;
        size_t word_start = 0;
        for (size_t distance = 0; distance < size / 4; ++distance) {
            for (const size_t cut : {middle + distance, middle - distance}) {
                const char32_t before = plain_.text[cut - 1];
                const bool is_break = is_space(plain_.text[cut]);
                if (is_one_of(before, U"，、；") || (is_break && is_one_of(before, U",;:")))
                    return cut;
                if (is_break && !word_start) word_start = cut;
            }
        }
        return word_start ? word_start : middle;
    }

    View text_;
    const std::function<bool(const Sentence&)>& fits_;
    std::vector<Mark> marks_;
    PlainText plain_;
    Layout layout_;
    // Where the last sentence ended.
    size_t source_done_ = 0;
    size_t plain_done_ = 0;
};

}  // namespace

Layout lay_out(const MarkedText& text, const std::function<bool(const Sentence&)>& fits) {
    return Builder(text, fits).build(text.language, text.ends);
}

bool is_invisible(char32_t c) {
    const bool is_embedding = c >= 0x202a && c <= 0x202e;
    return is_embedding || is_one_of(c, U"\u061c\u200b\u200e\u200f\u2060\ufeff");
}

}  // namespace unity
