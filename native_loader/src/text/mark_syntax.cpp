#include "text/mark_syntax.h"

#include <algorithm>

#include "base/unicode.h"
#include "text/reader.h"

namespace unity {
namespace {

// No name is longer. The limit keeps a text of many near misses from taking quadratic time.
constexpr size_t max_name_length = 256;
constexpr char32_t escape = 0x1b;
// Chinese, Japanese and Korean start here. They follow an address with no space.
constexpr char32_t first_east_asian = 0x2e80;

// None of these is also a common word, which could follow a stop that lacks its space.
constexpr View host_endings = U" com org net edu gov io info dev app uk fr ru cn jp nl pl ch ";
constexpr View file_endings =
    U" txt md rst pdf doc docx xls xlsx csv json yaml yml toml xml ini cfg conf html css js py cpp"
    U" sh exe dll zip gz png jpg jpeg gif svg mp3 mp4 wav ";

// An address ends before the punctuation of the sentence around it.
View without_punctuation(View address) {
    while (!address.empty() && is_one_of(address.back(), U".,;:!?'*_~-")) address.remove_suffix(1);
    return address;
}

// Takes what may be in a URL, up to a closing bracket that was not opened in it.
void take_url_characters(Reader& reader) {
    int depth = 0;
    reader.take_while([&](char32_t c) {
        if (c >= 0x80) return joins_name(c);
        if (c == '(' || c == '[' || c == '{') ++depth;
        if (c == ')' || c == ']' || c == '}') --depth;
        return depth >= 0 && c > ' ' && !is_one_of(c, U"<>\"`|\\");
    });
}

bool is_in_name(char32_t c) {
    return joins_name(c) || is_one_of(c, U".-");
}

size_t email_length(View text) {
    Reader reader(text);
    if (!joins_name(reader.next()) || reader.next() == '_') return 0;
    reader.take_while([](char32_t c) { return joins_name(c) || is_one_of(c, U".%+-"); });
    if (!reader.take(U"@")) return 0;
    const size_t host_start = reader.position();
    const View host = without_punctuation(reader.take_while(is_in_name));
    return is_one_of('.', host) ? host_start + host.size() : 0;
}

// With no scheme, only a common ending or a path tells a host from two words with a stop between.
size_t host_length(View text) {
    Reader reader(text);
    if (!is_ascii_alphanumeric(reader.next())) return 0;
    const View host = without_punctuation(reader.take_name(U".-"));
    if (!is_one_of('.', host)) return 0;
    const View ending = host.substr(host.rfind('.') + 1);
    const bool is_lower = std::all_of(ending.begin(), ending.end(), is_lower_case);
    if (ending.size() >= 2 && is_lower && reader.next() == '/') {
        take_url_characters(reader);
        return without_punctuation(text.substr(0, reader.position())).size();
    }
    return is_listed(ending, host_endings) ? host.size() : 0;
}

// As in README.md, src/main.py and docs\notes.txt.
size_t file_name_length(View text) {
    Reader reader(text);
    if (!is_ascii_alphanumeric(reader.next())) return 0;
    const View name = without_punctuation(reader.take_name(U"/\\._-"));
    if (!is_one_of('.', name)) return 0;
    return is_listed(name.substr(name.rfind('.') + 1), file_endings) ? name.size() : 0;
}

// The name of a folder may have a space or two: C:\Program Files (x86)\Birds.
size_t windows_path_length(View text) {
    Reader reader(text);
    const bool has_drive = is_ascii_letter(text[0]) && text.substr(1, 2) == U":\\";
    if (!reader.take(has_drive ? text.substr(0, 3) : U"\\\\")) return 0;
    if (!is_in_name(reader.next())) return 0;
    while (true) {
        const View name = reader.take_while(is_in_name);
        const size_t end = reader.position();
        for (int i = 0; i < 2 && !name.empty() && !is_one_of('.', name) && reader.take(U" "); ++i) {
            reader.take_name(U"()");
        }
        if (text[reader.position() - 1] == ' ' || !reader.take(U"\\")) {
            return without_punctuation(text.substr(0, end)).size();
        }
    }
}

size_t path_length(View text) {
    Reader reader(text);
    const bool is_relative = reader.take(U"./") || reader.take(U"../") || reader.take(U"~/");
    if (!is_relative && !reader.take(U"/")) return 0;
    const View rest = reader.take_name(U"/._-");
    if (rest.empty() || (!is_relative && !is_one_of('/', rest))) return 0;
    return without_punctuation(text.substr(0, reader.position())).size();
}

// A @handle, a #hashtag or a --flag.
size_t prefixed_name_length(View text) {
    Reader reader(text);
    const bool is_flag = reader.take(U"--");
    if (!is_flag && !reader.take_one_of(U"@#")) return 0;
    if (!is_ascii_letter(reader.next())) return 0;
    const View joiners = is_flag ? U"-=" : text[0] == '@' ? U"-./@" : U"";
    while (true) {
        reader.take_while(joins_name);
        const size_t end = reader.position();
        // A capital after a dot starts a sentence.
        if (!reader.take_one_of(joiners) || !is_ascii_alphanumeric(reader.next())) return end;
        if (text[end] == '.' && is_upper_case(reader.next())) return end;
    }
}

// Python's special names, which would otherwise be bold words.
size_t special_name_length(View text) {
    Reader reader(text);
    if (!reader.take(U"__")) return 0;
    const View name = reader.take_name();
    constexpr View common = U" init main name file all doc dict class call str repr pycache ";
    if (!is_listed(name, common) || !reader.take(U"__")) return 0;
    if (!reader.take(U"()")) reader.take(U".py");
    return reader.position();
}

// As in snake_case, file_name.txt and call().
size_t identifier_length(View text) {
    Reader reader(text);
    if (!is_ascii_letter(reader.next())) return 0;
    const View name = reader.take_name(U"_.");
    if (name.back() != '.' && reader.take(U"()")) return reader.position();
    const View whole = without_punctuation(name);
    return is_one_of('_', whole) ? whole.size() : 0;
}

// What follows the % and the argument's name in printf. Its flag " " is left out, for "5 % of".
bool take_conversion(Reader& reader) {
    reader.take_all_of(U"-+#0123456789.*");
    reader.take_all_of(U"hlLzjt");
    return reader.take_one_of(U"sdiufFeEgGxXocpr@");
}

// What follows the { of a format string's field.
bool take_field(Reader& reader) {
    reader.take_while([](char32_t c) { return !is_space(c) && c != '{' && c != '}'; });
    return reader.take(U"}");
}

bool is_constant(View name) {
    return name.size() >= 2 && is_ascii_letter(name[0]) &&
           std::none_of(name.begin(), name.end(), is_lower_case);
}

size_t percent_placeholder_length(View text) {
    Reader reader(text);
    if (reader.take(U"%%")) return reader.position();
    if (reader.take(U"%{")) return take_field(reader) ? reader.position() : 0;
    if (reader.take(U"%(")) {
        reader.take_name(U"_");
        return reader.take(U")") && take_conversion(reader) ? reader.position() : 0;
    }
    reader.take(U"%");
    const View name = reader.take_name(U"_");
    if (is_constant(name) && reader.take(U"%")) return reader.position();
    if (name.size() != 1 || !is_ascii_digit(name[0])) return 0;
    if (Reader fraction = reader; fraction.take(U",") && is_ascii_digit(fraction.next())) return 0;
    if (reader.take(U"$")) return take_conversion(reader) ? reader.position() : 0;
    // Qt's, unless it starts a conversion such as %5.2f.
    return positional_placeholder_length(text) ? 0 : reader.position();
}

// A case's name and the brace after it: " one {", "=0{".
bool take_case_name(Reader& reader) {
    reader.take_while(is_space);
    if (reader.take_name(U"=_-").empty()) return false;
    reader.take_while(is_space);
    return reader.take(U"{");
}

// As in "1.", "2.3.", "4)", "(5)" and "a)".
bool take_item_number(Reader& reader) {
    const bool has_bracket = reader.take(U"(");
    if (!is_ascii_digit(reader.next())) {
        const View name = reader.take_name();
        const bool is_roman = !name.empty() && name.find_first_not_of(U"ivx") == View::npos;
        return (name.size() == 1 || is_roman) && reader.take(U")");
    }
    while (is_ascii_digit(reader.next())) {
        if (reader.take_while(is_ascii_digit).size() > 3) return false;  // A year.
        if (reader.take(U")")) return true;
        if (has_bracket || !reader.take(U".")) return false;
    }
    return true;
}

}  // namespace

bool joins_name(char32_t c) {
    return c < first_east_asian && is_word_character(c);
}

size_t url_length(View text) {
    Reader reader(text);
    const bool is_bracketed = reader.take(U"<");
    if (!reader.take(U"www.") && !reader.take(U"WWW.") && !reader.take(U"mailto:")) {
        if (reader.take_name().empty() || !reader.take(U"://")) return 0;
    }
    const size_t start = reader.position();
    take_url_characters(reader);
    if (is_bracketed) return reader.take(U">") ? reader.position() : 0;
    const size_t length = without_punctuation(text.substr(0, reader.position())).size();
    return length > start ? length : 0;
}

size_t name_length(View text) {
    text = text.substr(0, max_name_length);
    if (text[0] == '<') {
        const size_t length = email_length(text.substr(1));
        return length && text.substr(length + 1, 1) == U">" ? length + 2 : 0;
    }
    for (const auto length_of :
         {email_length, host_length, windows_path_length, path_length, file_name_length,
          prefixed_name_length, special_name_length, identifier_length}) {
        if (const size_t length = length_of(text)) return length;
    }
    return 0;
}

size_t named_placeholder_length(View text) {
    text = text.substr(0, max_name_length);
    if (text[0] == '%') return percent_placeholder_length(text);
    Reader reader(text);
    if (reader.take(U"{{")) {
        const size_t end = text.find(U"}}");
        if (end == View::npos) return 0;
        return end + (text.substr(end, 3) == U"}}}" ? 3 : 2);
    }
    if (reader.take(U"<")) {  // A mention in a chat.
        if (!reader.take_one_of(U"@#:") || reader.take_name(U"!&:|_-").empty()) return 0;
        return reader.take(U">") ? reader.position() : 0;
    }
    if (reader.take(U"$(")) {
        return !reader.take_name(U"_").empty() && reader.take(U")") ? reader.position() : 0;
    }
    if (reader.take(U"${") || reader.take(U"#{") || reader.take(U"{")) {
        if (positional_placeholder_length(text)) return 0;
        return take_field(reader) ? reader.position() : 0;
    }
    if (!reader.take(U"$") || !is_ascii_letter(reader.next())) return 0;
    reader.take_name(U"_");
    return reader.position();
}

size_t positional_placeholder_length(View text) {
    Reader reader(text.substr(0, max_name_length));
    if (reader.take(U"%")) return take_conversion(reader) ? reader.position() : 0;
    if (!reader.take(U"{") || !is_one_of(reader.next(), U"}:!")) return 0;
    return take_field(reader) ? reader.position() : 0;
}

// Pandoc's rule, which leaves out prices: no space inside either sign, and no digit after the last.
size_t formula_length(View text) {
    Reader reader(text.substr(0, max_name_length));
    const View signs = reader.take_all_of(U"$");
    if (signs.empty()) return 0;
    const View inside =
        reader.take_while([](char32_t c) { return c < 0x80 && c != '$' && c != '\n'; });
    if (inside.empty() || !reader.take(signs) || joins_name(reader.next())) return 0;
    if (is_one_of(reader.next(), U"{(") || inside.back() == '%') return 0;  // A placeholder's.
    if (signs.size() > 1) return reader.position();
    const bool is_price =
        is_ascii_digit(inside[0]) && inside.find_first_of(U"\\^_=+") == View::npos;
    return is_space(inside[0]) || is_space(inside.back()) || is_price ? 0 : reader.position();
}

size_t choice_start_length(View text) {
    Reader reader(text.substr(0, max_name_length));
    if (!reader.take(U"{")) return 0;
    reader.take_name(U" _");
    if (!reader.take(U",")) return 0;
    reader.take_while(is_space);
    if (!is_listed(reader.take_name(), U" plural select selectordinal ")) return 0;
    reader.take_all_of(U" ,");
    if (reader.take(U"offset:")) reader.take_all_of(U" 0123456789");
    return take_case_name(reader) ? reader.position() : 0;
}

size_t next_case_length(View text) {
    Reader reader(text.substr(0, max_name_length));
    return reader.take(U"}") && take_case_name(reader) ? reader.position() : 0;
}

size_t entity_length(View text) {
    Reader reader(text.substr(0, max_name_length));
    if (!reader.take(U"&")) return 0;
    reader.take(U"#");
    return reader.take_name().size() >= 2 && reader.take(U";") ? reader.position() : 0;
}

size_t emoji_length(View text) {
    Reader reader(text);
    const bool is_keycap = reader.take_one_of(U"0123456789#*");
    if (is_keycap) return reader.take(U"\ufe0f\u20e3") ? reader.position() : 0;
    // ‼ and ⁉ count as emoji, but end sentences.
    const auto is_picture = [](char32_t c) {
        const bool is_symbol_or_dingbat = c >= 0x2600 && c <= 0x275a;
        return is_symbol_or_dingbat || (c >= 0x80 && is_emoji(c) && !is_one_of(c, U"‼⁉"));
    };
    if (!is_picture(reader.next())) return 0;
    reader.take_while([&](char32_t c) {
        const bool is_skin_tone = c >= 0x1f3fb && c <= 0x1f3ff;
        const bool is_flag_tag = c >= 0xe0020 && c <= 0xe007f;
        return is_picture(c) || is_skin_tone || is_flag_tag || is_one_of(c, U"\u200d\ufe0e\ufe0f");
    });
    return reader.position();
}

size_t typed_emoji_length(View text) {
    text = text.substr(0, max_name_length);
    Reader face(text);
    if (face.take_one_of(U":;")) {
        face.take_one_of(U"-'");
        const bool has_mouth = !face.take_all_of(U")(").empty() || face.take_one_of(U"DPp");
        if (has_mouth && (face.next() == 0 || is_space(face.next()))) return face.position();
    }
    Reader name(text);
    if (!name.take(U":") || is_ascii_digit(name.next()) || name.take_name(U"_+-").empty()) return 0;
    return name.take(U":") && !joins_name(name.next()) ? name.position() : 0;
}

size_t terminal_code_length(View text) {
    Reader reader(text);
    if (!reader.take({&escape, 1})) return 0;
    if (reader.take(U"]")) {  // A title or a link.
        reader.take_until_one_of(U"\a\x1b");
        return reader.take(U"\a") || reader.take(U"\x1b\\") ? reader.position() : 0;
    }
    if (!reader.take_one_of(U"[(")) return 0;
    reader.take_all_of(U"0123456789;:?");
    return is_ascii_letter(reader.next()) ? reader.position() + 1 : 0;
}

size_t footnote_length(View text) {
    Reader reader(text.substr(0, max_name_length));
    if (reader.take(U"[^")) {
        reader.take_name(U"_-");
    } else if (reader.take(U"[") && is_ascii_digit(reader.next())) {
        reader.take_all_of(U"0123456789, -–");
    } else {
        return 0;
    }
    return reader.take(U"]") && reader.next() != '(' ? reader.position() : 0;
}

size_t link_end_length(View text) {
    Reader reader(text);
    if (reader.take(U"][")) {
        reader.take_until_one_of(U"[]\n");
        return reader.take(U"]") ? reader.position() : 0;
    }
    if (!reader.take(U"](")) return 0;
    int depth = 0;
    reader.take_while([&](char32_t c) {
        if (c == '(') ++depth;
        if (c == ')') --depth;
        return depth >= 0 && !is_one_of(c, U"]\n");
    });
    return reader.take(U")") ? reader.position() : 0;
}

size_t list_mark_length(View text) {
    Reader reader(text);
    if (!reader.take_all_of(U">•‣◦▪●○■□►・").empty()) {
        reader.take_while(is_space);
        return reader.position();
    }
    const bool is_mark = !reader.take_all_of(U"#*+=-–—·").empty() || reader.take(U"[ ]") ||
                         reader.take(U"[x]") || reader.take(U"[X]") || take_item_number(reader);
    return is_mark && !reader.take_while(is_space).empty() ? reader.position() : 0;
}

}  // namespace unity
