#include "text/tags.h"

#include "base/unicode.h"
#include "text/reader.h"

namespace unity {
namespace {

constexpr View boolean_attributes =
    U" allowfullscreen async autofocus autoplay checked contenteditable controls default defer"
    U" disabled download hidden inert ismap itemscope loop multiple muted novalidate nowrap open"
    U" playsinline readonly required reversed selected ";

// Whether HTML or a framework has an attribute of this name that takes no value.
bool needs_no_value(View name) {
    const bool is_coined = name.find_first_of(U"-:@#*{}%") != View::npos;
    return is_coined || name == U"/" || is_listed(name, boolean_attributes);
}

// Reads up to a tag's closing bracket. Returns false if what it finds is no part of a tag.
bool read_attributes(Reader& reader, Tag& tag) {
    bool has_quotes = false, has_words = false, has_sentence_end = false;
    while (true) {
        reader.take_while(is_space);
        const View name =
            reader.take_while([](char32_t c) { return !is_space(c) && !is_one_of(c, U"<>="); });
        reader.take_while(is_space);
        if (reader.take(U"=")) {
            tag.has_values = true;
            reader.take_while(is_space);
            const char32_t quote = reader.next();
            if (reader.take_one_of(U"\"'")) {
                reader.take_until_one_of(std::u32string{'<', quote});
                has_quotes |= reader.take_one_of({&quote, 1});
            } else {
                reader.take_while([](char32_t c) { return !is_space(c) && !is_one_of(c, U"<>"); });
            }
        } else if (name.empty()) {
            break;
        } else if (!needs_no_value(name)) {
            has_words = true;
            has_sentence_end |= is_one_of(name.back(), U".!?,;");
        }
    }
    if (has_quotes || tag.name == U"!") return true;
    tag.has_words = has_words;
    // A subtitle names its speaker, as in <v Dr. Roth>.
    return !(tag.is_closing && has_words) && (!has_sentence_end || tag.name == U"v");
}

}  // namespace

Tag read_tag(View text) {
    Reader reader(text);
    Tag tag;
    if (!reader.take(U"<")) return {};
    if (reader.take_one_of(U"!?")) {
        if (!is_ascii_letter(reader.next())) return {};
        tag.name = U"!";
    } else {
        tag.is_closing = reader.take(U"/");
        const View name = reader.take_name(U":._-");
        if (name.empty()) return {};
        // A number alone is a tag in some catalogues, but "<5 and >2" has none.
        if (is_ascii_digit(name[0]) && !is_one_of(reader.next(), U"/>")) return {};
        if (!is_space(reader.next()) && !is_one_of(reader.next(), U"/>")) return {};
        for (const char32_t c : name) tag.name += c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
    }
    if (!read_attributes(reader, tag)) return {};
    if (!reader.take(U">")) return {};
    tag.length = reader.position();
    tag.is_self_closing = text[tag.length - 2] == '/';
    return tag;
}

}  // namespace unity
