#include "text/marks.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/unicode.h"
#include "text/mark_syntax.h"
#include "text/reader.h"
#include "text/scripts.h"
#include "text/tags.h"

namespace unity {
namespace {

// Pairs that are deeper than this count as single marks.
constexpr size_t max_depth = 32;
// Each length of fence costs one search through the text.
constexpr size_t max_fence_length = 6;

// Each of these lists has a space on both sides of every name.
constexpr View block_elements =
    U" ! address article aside blockquote body button caption dd details div dl dt fieldset"
    U" figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html legend li link main meta"
    U" nav ol option p pre script section select style summary table tbody td textarea tfoot th"
    U" thead title tr ul ";
constexpr View code_elements = U" code kbd math pre samp script style svg tt var ";
// With those of subtitles, and the numbered ones that documents use.
constexpr View inline_elements =
    U" a abbr b bdi bdo big c cite del dfn em font g i ins label lang mark q rp rt ruby s small "
    U"span"
    U" strike strong sub sup time u v wbr ";
constexpr View gap_elements = U" br img input ";
constexpr View apostrophes = U" &#39; &#039; &#x27; &#8217; &#x2019; &apos; &rsquo; ";
constexpr View punctuation_entities =
    U" &nbsp; &#160; &#xa0; &ensp; &emsp; &thinsp; &quot; &#34; &lsquo; &ldquo; &rdquo; &bdquo;"
    U" &#8220; &#8221; &laquo; &raquo; &ndash; &mdash; &#8211; &#8212; &hellip; &#8230; ";

// Whether a tag is markup even if nothing closes it. Otherwise it is a word, as in "Press <Enter>".
bool is_markup(const Tag& tag) {
    const View stem = View(tag.name).substr(0, tag.name.find_first_of(U".:0123456789"));
    return tag.has_values || stem.empty() || is_listed(stem, inline_elements);
}

// These write "%5" for five per cent.
bool puts_percent_sign_first(std::string_view language) {
    const std::string_view code = language.substr(0, 3);
    return code == "tur" || code == "eus" || code == "kmr";
}

// XLIFF's <x/>, or one such as <x1/>.
bool is_placeholder_tag(const Tag& tag) {
    return tag.is_self_closing && tag.name[0] == 'x' &&
           std::all_of(tag.name.begin() + 1, tag.name.end(), is_ascii_digit);
}

class Scanner {
  public:
    Scanner(View text, std::string_view language) : text_(text), language_(language) {}

    std::vector<Mark> scan() {
        while (position_ < text_.size()) {
            const bool is_mark = take_line_structure() || take_separator() || take_choice() ||
                                 take_code() || take_address() || take_tag() ||
                                 take_terminal_code() || take_isolate() ||
                                 take_template_command() || take_placeholder() || take_entity() ||
                                 take_single_mark() || take_link() || take_emphasis();
            if (!is_mark) ++position_;
        }
        for (const size_t index : possible_words_) {
            if (marks_[index].partner == Mark::unpaired) marks_[index].kind = Mark::placeholder;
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
            if (indentation != View::npos && take_fenced_code(indentation)) return true;
        }
        const bool ends_cell = is_at(U"\t") || (is_table_row_ && is_at(U"|") && previous() != '\\');
        return ends_cell && take(1, Mark::boundary);
    }

    bool take_fenced_code(size_t indentation) {
        const View start = rest().substr(indentation);
        if (!is_one_of(start[0], U"`~")) return false;
        const View fence = start.substr(0, start.find_first_not_of(start[0]));
        const size_t line_length = rest_of_line();
        const View line = start.substr(0, line_length - indentation);
        if (fence.size() < 3 || line.find(fence[0], fence.size()) != View::npos) return false;
        const View opener =
            rest().substr(0, indentation + std::min(fence.size(), max_fence_length));
        const size_t length = length_through(U'\n' + std::u32string(opener), line_length);
        return take(length ? length : line_length, Mark::boundary);
    }

    // As in "Home | Shop" and "Privacy · Terms". Chinese has such a dot inside names, and a bar is
    // typed for the danda.
    bool take_separator() {
        if (!is_one_of(ahead(0), U"|·•") || previous() != ' ' || ahead(1) != ' ') return false;
        const View recent =
            text_.substr(0, position_).substr(position_ - std::min<size_t>(position_, 24));
        const auto uses_it = ahead(0) == '|' ? scripts::uses_danda : scripts::is_han_or_kana;
        return std::none_of(recent.begin(), recent.end(), uses_it) && take(1, Mark::boundary);
    }

    // ICU's "{n, plural, one {# cat} other {# cats}}". Each case is translated by itself.
    bool take_choice() {
        if (take(choice_start_length(rest()), Mark::boundary)) {
            ++num_open_choices_;
            return true;
        }
        if (num_open_choices_ == 0) return false;
        if (is_at(U"#")) return take_word(1, Mark::placeholder);
        if (!is_at(U"}")) return false;
        if (take(next_case_length(rest()), Mark::boundary)) return true;
        --num_open_choices_;
        const size_t end = 1 + Reader(rest().substr(1)).take_while(is_space).size();
        return take(ahead(end) == '}' ? end + 1 : 1, Mark::boundary);
    }

    bool take_code() {
        if (!is_at(U"`") || previous() == '`') return false;
        const size_t num_ticks = run_length();
        if (num_ticks > 3 || joins_name(previous())) return false;  // As in don`t.
        const size_t length = length_through(rest().substr(0, num_ticks), num_ticks);
        if (!length || length > rest_of_line()) return false;
        // The second may open a quotation too: `this' or `that'.
        const char32_t first = ahead(num_ticks), last = ahead(length - num_ticks - 1);
        if (is_space(first) != is_space(last)) return false;
        // Armenian types it for a comma of its own.
        if (scripts::is_armenian(first) || scripts::is_armenian(last)) return false;
        return take_word(length, Mark::literal);
    }

    bool take_address() {
        if (ahead(0) == ' ' || (ahead(0) >= 0x80 && !joins_name(ahead(0)))) return false;
        if (ahead(0) != '<' && is_ascii_alphanumeric(previous())) return false;
        if (take_word(url_length(rest()), Mark::literal)) return true;
        if (take_word(dotted_name_length(), Mark::literal)) return true;
        const bool is_inside_word = joins_name(previous());
        const bool is_dash = is_at(U"--") && !is_space(previous());
        return !is_inside_word && !is_dash && take_word(name_length(rest()), Mark::literal);
    }

    // As in .env and .NET, but not "it ends .Then it starts".
    size_t dotted_name_length() const {
        if (!is_at(U".") || !(is_space(previous()) || is_one_of(previous(), U"(\"“>*_["))) return 0;
        const bool closes_pair =
            !marks_.empty() && marks_.back().end == position_ &&
            (marks_.back().partner != Mark::unpaired || marks_.back().kind != Mark::silent);
        const bool is_name = is_lower_case(ahead(1)) || is_upper_case(ahead(2));
        if (closes_pair || !is_name || is_ascii_digit(ahead(1))) return 0;
        size_t length = 1;
        while (is_ascii_alphanumeric(ahead(length)) ||
               (is_one_of(ahead(length), U"._-") && is_ascii_alphanumeric(ahead(length + 1)) &&
                length > 1)) {
            ++length;
        }
        return length > 1 && !is_letter(ahead(length)) ? length : 0;
    }

    bool take_tag() {
        if (is_at(U"<!--")) return take(length_through(U"-->", 4), Mark::silent);
        if (is_at(U"<%")) {  // A template's value, or its command.
            const size_t length = length_through(U"%>", 2);
            return is_at(U"<%=") ? take_word(length, Mark::placeholder)
                                 : take(length, Mark::silent);
        }
        const Tag tag = read_tag(rest());
        if (!tag.length || is_comparison(tag)) return false;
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
        if (!tag.is_closing && !tag.is_self_closing) {
            if (!is_markup(tag)) possible_words_.push_back(marks_.size());
            return take_opening(tag.length, tag.name);
        }
        if (tag.is_closing && take_closing(tag.length, tag.name)) return true;
        return take(tag.length, Mark::silent);
    }

    // As in "f(x)<y and g(x)>y" and "x <max and y >min", but not "Type <your name> here".
    bool is_comparison(const Tag& tag) {
        if (!tag.has_words) return false;
        if (joins_name(previous()) || is_one_of(previous(), U")]")) return true;
        const bool is_element = is_markup(tag) || is_listed(tag.name, block_elements) ||
                                is_listed(tag.name, gap_elements);
        if (is_element || length_through(U"</", tag.length)) return false;
        return tag.name.size() == 1 || is_ascii_alphanumeric(ahead(tag.length));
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

    // Unicode's isolates keep a value's own direction of writing from its sentence.
    bool take_isolate() {
        if (is_one_of(ahead(0), U"\u2066\u2067\u2068")) return take_opening(1, U"\u2068");
        return is_at(U"\u2069") && (take_closing(1, U"\u2068") || take(1, Mark::silent));
    }

    // A template's {% command %}, and a subtitle's {\override}.
    bool take_template_command() {
        if (is_at(U"{%")) return take(length_through(U"%}", 2), Mark::silent);
        return is_at(U"{\\") && take(length_through(U"}", 2), Mark::silent);
    }

    bool take_placeholder() {
        if (is_at(U"\ufffc")) return take_word(1, Mark::placeholder);
        if (is_at(U":")) return take_word(colon_name_length(), Mark::placeholder);
        if (!is_one_of(ahead(0), U"%{$#<") || is_percentage()) return false;
        return (!joins_name(previous()) && take_word(formula_length(rest()), Mark::literal)) ||
               take_word(named_placeholder_length(rest()), Mark::placeholder) ||
               take_word(positional_placeholder_length(rest()), Mark::positional);
    }

    // As in "Hello :name", but not the emoji ":smile:" or ":p".
    size_t colon_name_length() const {
        if (!is_space(previous()) || !is_lower_case(ahead(1))) return 0;
        const size_t length = 1 + Reader(rest().substr(1)).take_name(U"_").size();
        const bool is_whole = ahead(length) != ':' && !is_letter(ahead(length));
        return length > 3 && is_whole ? length : 0;
    }

    bool is_percentage() const {
        if (!is_at(U"%") || is_at(U"%%")) return false;
        if (is_ascii_digit(previous())) return true;
        if (is_ascii_digit(ahead(1))) {
            return puts_percent_sign_first(language_) && ahead(2) != '$';
        }
        // As in "20 %discount".
        const bool follows_number = position_ >= 2 && is_ascii_digit(text_[position_ - 2]);
        return follows_number && is_space(previous()) && is_letter(ahead(1)) &&
               is_lower_case(ahead(2)) && is_lower_case(ahead(3));
    }

    bool take_entity() {
        size_t length = entity_length(rest());
        if (!length) return false;
        const View entity = rest().substr(0, length);
        if (is_listed(entity, apostrophes)) {
            const bool is_inside_word = is_letter(previous()) && is_letter(ahead(length));
            const bool is_possessive = previous() == 's' && !is_in_single_quotes_;
            if (is_inside_word || is_possessive) return take(length, Mark::apostrophe);
            is_in_single_quotes_ = is_letter(ahead(length));
            return take(length, Mark::gap);
        }
        if (entity == U"&lsquo;") is_in_single_quotes_ = true;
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
        const bool is_apart = is_space(previous()) || previous() == ':';
        if (is_apart && take(typed_emoji_length(rest()), Mark::gap)) return true;
        return take(emoji_length(rest()), Mark::gap) || take(footnote_length(rest()), Mark::silent);
    }

    bool take_link() {
        if (is_at(U"[") || is_at(U"![")) {
            follows_name_ = is_at(U"[") && is_ascii_alphanumeric(previous());
            return take_opening_sign(is_at(U"[") ? 1 : 2, U"[");
        }
        if (!is_at(U"]")) return false;
        const bool is_index = follows_name_ && is_at(U"][");  // As in matrix[i][j].
        if (!is_index && take_closing(link_end_length(rest()), U"[")) return true;
        // The bracket that this one closes opens no link.
        if (!opened_.empty() && opened_.back().name == U"[") opened_.pop_back();
        return false;
    }

    // Three signs may be those of two pairs, as in ***one* two** and **one *two***.
    size_t emphasis_length() {
        const size_t length = run_length();
        if (length != 3) return length;
        if (!opened_.empty() && opened_.back().name[0] == ahead(0)) {
            return opened_.back().name.size();
        }
        const size_t next = length_through(rest().substr(0, 1), length);
        if (!next || ahead(next) != ahead(0)) return next ? 2 : length;
        return ahead(next + 1) == ahead(0) ? length : 1;
    }

    bool take_emphasis() {
        if (!is_one_of(ahead(0), U"*_~") || previous() == '\\') return false;
        const size_t length = emphasis_length();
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
    std::string_view language_;
    size_t position_ = 0;
    bool is_table_row_ = false;
    bool is_in_single_quotes_ = false;  // That are written as entities.
    bool follows_name_ = false;         // Whether the last opening bracket did.
    size_t num_open_choices_ = 0;
    std::vector<Mark> marks_;
    std::vector<Opened> opened_;
    std::vector<size_t> signs_;
    std::vector<size_t> possible_words_;  // Tags that are placeholders unless they are closed.
    std::map<std::u32string, size_t> next_closers_;
};

}  // namespace

std::vector<Mark> find_marks(View text, std::string_view language) {
    return Scanner(text, language).scan();
}

}  // namespace unity
