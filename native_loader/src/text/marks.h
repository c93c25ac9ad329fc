// Finds what is not language in a text: tags, addresses, placeholders, code and emoji.
#pragma once

#include <string_view>
#include <vector>

namespace unity {

struct Mark {
    enum Kind {
        placeholder,  // Stands for a word of its sentence, as do the next three.
        positional,   // A placeholder that is filled by its order, such as %s.
        literal,      // An address or a piece of code.
        term,         // A glossary's translation. `find_marks` gives none.
        silent,       // The sentence reads the same without it.
        gap,          // The same, but it keeps two words apart.
        boundary,     // No sentence runs across it.
        apostrophe,   // An entity for one, inside a word. It is language, and is read as such.
    };
    static constexpr size_t unpaired = -1;

    size_t start;
    size_t end;
    Kind kind;
    size_t partner = unpaired;  // The index of the silent mark that opens or closes with it.
};

inline bool stands_for_word(Mark::Kind kind) {
    return kind == Mark::placeholder || kind == Mark::positional || kind == Mark::literal ||
           kind == Mark::term;
}

// In order, and without overlaps. Pairs nest properly. Takes linear time. `language` is as for
// `split_sentences`.
std::vector<Mark> find_marks(std::u32string_view text, std::string_view language = "");

}  // namespace unity
