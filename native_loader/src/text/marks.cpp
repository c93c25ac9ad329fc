#include "text/marks.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/unicode.h"
#include "text/mark_syntax.h"

namespace unity {
namespace {

using View = std::u32string_view;

// Pairs that are deeper than this count as single marks.
constexpr size_t max_depth = 32;

// Each of these lists has a space on both sides of every name.
constexpr View block_elements =
    U" ! address article aside blockquote body button caption dd details div dl dt fieldset"
    U" figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html legend li link main meta"
    U" nav ol option p pre script section select style summary table tbody td textarea tfoot th"
    U" thead title tr ul ";
constexpr View code_elements = U" code kbd math pre samp script style svg tt var ";
constexpr View gap_elements = U" br img input ";
constexpr View apostrophes = U" &#39; &#039; &#x27; &#8217; &#x2019; &apos; &rsquo; ";
constexpr View punctuation_entities =
    U" &nbsp; &#160; &#xa0; &ensp; &emsp; &thinsp; &quot; &#34; &lsquo; &ldquo; &rdquo; &bdquo;"
    U" &#8220; &#8221; &laquo; &raquo; &ndash; &mdash; &#8211; &#8212; &hellip; &#8230; ";

bool is_listed(View name, View list) {
    return list.find(U' ' + std::u32string(name) + U' ') != View::npos;
}

// XLIFF's <x/>, or one such as <x1/>.
bool is_placeholder_tag(const Tag& tag) {
    return tag.is_self_closing && tag.name[0] == 'x' &&
           std::all_of(tag.name.begin() + 1, tag.name.end(), is_ascii_digit);
}

class Scanner {
  public:
    explicit Scanner(View text) : text_(text) {}

    std::vector<Mark> scan() {
        while (position_ < text_.size()) {
            const bool is_mark = take_line_structure() || take_code() || take_address() ||
                                 take_tag() || take_terminal_code() || take_template_command() ||
                                 take_placeholder() || take_entity() || take_single_mark() ||
                                 take_link() || take_emphasis();
            if (!is_mark) ++position_;
        }
        return without_unpaired_signs();
    }

  private:
    struct Opened {
        std::u32string name;
        size_t index;
    };

    View rest() const { return text_.substr(position_); }
    char32_t previous() const { return position_ ? text_[position_ - 1] : '\n'; }
    char32_t ahead(size_t distance) const {
        return position_ + distance < text_.size() ? text_[position_ + distance] : '\n';
    }
    bool is_at(View expected) const { return rest().substr(0, expected.size()) == expected; }
    size_t run_length() const {
        return std::min(rest().find_first_not_of(ahead(0)), rest().size());
    }

    // The length from here to the end of the first `closer` that starts `skipped` or more ahead,
    // or 0. Answers are kept, so that many openers without a closer take linear time.
    size_t length_through(View closer, size_t skipped) {
        size_t& found = next_closers_[std::u32string(closer)];
        if (found < position_ + skipped) found = text_.find(closer, position_ + skipped);
        return found == View::npos ? 0 : found + closer.size() - position_;
    }

    size_t rest_of_line() {
        const size_t length = length_through(U"\n", 1);
        return length ? length - 1 : rest().size();
    }

    // Each of the functions from here on that returns a bool says whether it took something.
    bool take(size_t length, Mark::Kind kind) {
        if (!length) return false;
        marks_.push_back({position_, position_ + length, kind});
        position_ += length;
        return true;
    }

    // Joins what the model should not take apart, as in %s:%d and {size}x2.
    bool take_word(size_t length, Mark::Kind kind) {
        if (!length) return false;
        while (is_ascii_digit(ahead(length))) ++length;
        if (marks_.empty() || !stands_for_word(marks_.back().kind)) return take(length, kind);
        Mark& last = marks_.back();
        const View between = text_.substr(last.end, position_ - last.end);
        if (between.size() > 1 || between.find_first_not_of(U"/:.-_=") != View::npos) {
            return take(length, kind);
        }
        position_ += length;
        last.end = position_;
        if (kind == Mark::positional) last.kind = kind;
        return true;
    }

    bool take_opening(size_t length, View name) {
        if (opened_.size() == max_depth) opened_.erase(opened_.begin());
        opened_.push_back({std::u32string(name), marks_.size()});
        return take(length, Mark::silent);
    }

    // Takes nothing unless `name` is open.
    bool take_closing(size_t length, View name) {
        const auto found = std::find_if(opened_.rbegin(), opened_.rend(),
                                        [&](const Opened& each) { return each.name == name; });
        if (found == opened_.rend() || !take(length, Mark::silent)) return false;
        marks_.back().partner = found->index;
        marks_[found->index].partner = marks_.size() - 1;
        opened_.erase(found.base() - 1, opened_.end());
        return true;
    }

    // Tabs, the bars of a table, and fenced code.
    bool take_line_structure() {
        if (previous() == '\n') {
            const size_t indentation = rest().substr(0, 16).find_first_not_of(' ');
            is_table_row_ = indentation != View::npos && ahead(indentation) == '|';
            if (is_at(U"~~~") || (is_at(U"```") && !is_code_span_on_this_line())) {
                const size_t length = length_through(is_at(U"~~~") ? U"\n~~~" : U"\n```", 3);
                return take(length ? length : rest_of_line(), Mark::boundary);
            }
        }
        const bool ends_cell = is_at(U"\t") || (is_table_row_ && is_at(U"|") && previous() != '\\');
        return ends_cell && take(1, Mark::boundary);
    }

    bool is_code_span_on_this_line() {
        const size_t length = length_through(U"```", 3);
        return length && length <= rest_of_line();
    }

    bool take_code() {
        if (!is_at(U"`") || previous() == '`') return false;
        const size_t num_ticks = run_length();
        if (num_ticks > 3 || is_ascii_alphanumeric(previous())) return false;  // As in don`t.
        const size_t length = length_through(rest().substr(0, num_ticks), num_ticks);
        return length <= rest_of_line() && take_word(length, Mark::literal);
    }

    bool take_address() {
        if (ahead(0) >= 0x80 || ahead(0) == ' ') return false;
        if (ahead(0) != '<' && is_ascii_alphanumeric(previous())) return false;
        if (take_word(url_length(rest()), Mark::literal)) return true;
        const bool is_inside_word = is_word_character(previous()) && previous() < 0x2e80;
        const bool is_dash = is_at(U"--") && !is_space(previous());
        return !is_inside_word && !is_dash && take_word(name_length(rest()), Mark::literal);
    }

    bool take_tag() {
        if (is_at(U"<!--")) return take(length_through(U"-->", 4), Mark::silent);
        const Tag tag = read_tag(rest());
        if (!tag.length) return false;
        const bool is_block = is_listed(tag.name, block_elements);
        if (!tag.is_closing && !tag.is_self_closing && is_listed(tag.name, code_elements)) {
            const std::u32string closer = U"</" + std::u32string(rest().substr(1, tag.name.size()));
            if (const size_t length = length_through(closer + U'>', tag.length)) {
                return is_block ? take(length, Mark::boundary) : take_word(length, Mark::literal);
            }
        }
        if (is_block) return take(tag.length, Mark::boundary);
        if (is_listed(tag.name, gap_elements)) return take(tag.length, Mark::gap);
        if (is_placeholder_tag(tag)) return take_word(tag.length, Mark::placeholder);
        if (!tag.is_closing && !tag.is_self_closing) return take_opening(tag.length, tag.name);
        if (tag.is_closing && take_closing(tag.length, tag.name)) return true;
        return take(tag.length, Mark::silent);
    }

    bool take_terminal_code() {
        const size_t length = terminal_code_length(rest());
        if (!length) return false;
        const View code = rest().substr(1, length - 1);
        if (is_listed(code, U" [m [0m [00m [39m [49m [22m ")) {
            return take_closing(length, U"\x1b") || take(length, Mark::silent);
        }
        return code.back() == 'm' ? take_opening(length, U"\x1b") : take(length, Mark::silent);
    }

    // A template's {% command %}, and a subtitle's {\override}.
    bool take_template_command() {
        if (is_at(U"{%")) return take(length_through(U"%}", 2), Mark::silent);
        return is_at(U"{\\") && take(length_through(U"}", 2), Mark::silent);
    }

    bool take_placeholder() {
        if (is_at(U"\ufffc")) return take_word(1, Mark::placeholder);
        if (!is_one_of(ahead(0), U"%{$")) return false;
        const bool is_percentage = is_at(U"%") && !is_at(U"%%") && is_ascii_digit(previous());
        if (is_percentage) return false;
        return take_word(named_placeholder_length(rest()), Mark::placeholder) ||
               take_word(positional_placeholder_length(rest()), Mark::positional);
    }

    bool take_entity() {
        size_t length = entity_length(rest());
        if (!length) return false;
        const View entity = rest().substr(0, length);
        if (is_listed(entity, apostrophes)) {
            const bool is_inside_word = is_letter(previous()) && is_letter(ahead(length));
            return take(length, is_inside_word ? Mark::apostrophe : Mark::gap);
        }
        if (is_listed(entity, punctuation_entities)) return take(length, Mark::gap);
        // The word that it is in stays whole, as AT&amp;T must.
        while (is_ascii_alphanumeric(ahead(length))) ++length;
        const size_t earliest = marks_.empty() ? 0 : marks_.back().end;
        while (position_ > earliest && is_ascii_alphanumeric(previous())) {
            --position_;
            ++length;
        }
        return take_word(length, Mark::literal);
    }

    bool take_single_mark() {
        const bool is_escaped_break = is_at(U"\\") && is_one_of(ahead(1), U"nNrth");
        if (is_escaped_break) return take(2, Mark::gap);
        return take(emoji_length(rest()), Mark::gap) || take(footnote_length(rest()), Mark::silent);
    }

    bool take_link() {
        if (is_at(U"[") || is_at(U"![")) return take_opening_sign(is_at(U"[") ? 1 : 2, U"[");
        return is_at(U"]") && take_closing(link_end_length(rest()), U"[");
    }

    bool take_emphasis() {
        if (!is_one_of(ahead(0), U"*_~") || previous() == '\\') return false;
        const size_t length = run_length();
        const View sign = rest().substr(0, length);
        const char32_t after = ahead(length);
        if (length <= 3 && sign != U"~") {
            const bool can_close = !is_space(previous()) && !is_ascii_alphanumeric(after);
            const bool can_open = !is_space(after) && !is_ascii_alphanumeric(previous());
            if (can_close && take_closing(length, sign)) return true;
            if (can_open) return take_opening_sign(length, sign);
        }
        position_ += length;
        return true;
    }

    // Markdown's signs are also ordinary punctuation, so they are marks only once they are closed.
    bool take_opening_sign(size_t length, View name) {
        signs_.push_back(marks_.size());
        return take_opening(length, name);
    }

    std::vector<Mark> without_unpaired_signs() const {
        std::vector<bool> is_dropped(marks_.size());
        for (const size_t index : signs_)
            is_dropped[index] = marks_[index].partner == Mark::unpaired;
        std::vector<Mark> kept;
        std::vector<size_t> new_indices;
        for (size_t i = 0; i < marks_.size(); ++i) {
            new_indices.push_back(kept.size());
            if (!is_dropped[i]) kept.push_back(marks_[i]);
        }
        for (Mark& mark : kept) {
            if (mark.partner != Mark::unpaired) mark.partner = new_indices[mark.partner];
        }
        return kept;
    }

    View text_;
    size_t position_ = 0;
    bool is_table_row_ = false;
    std::vector<Mark> marks_;
    std::vector<Opened> opened_;
    std::vector<size_t> signs_;
    std::map<std::u32string, size_t> next_closers_;
};

}  // namespace

std::vector<Mark> find_marks(View text) {
    return Scanner(text).scan();
}

}  // namespace unity
