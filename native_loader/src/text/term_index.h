// Finds a user's words and phrases in a text, as whole words.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace unity {

// Any run of spaces matches any other, a typographic apostrophe matches a plain one, and an accent
// may be a character of its own. In a script that has no spaces, a term may start and end anywhere.
class TermIndex {
  public:
    static constexpr size_t max_length = 200;

    enum class Capitals {
        ignored,
        required,  // A term's capital matches only itself. Its small letters match either case.
    };

    struct Match {
        size_t end;
        size_t id;  // The term's place among those that were given.
    };

    // Throws if a term is blank or too long, or has a line break.
    TermIndex(const std::vector<std::u32string>& terms, Capitals capitals);

    // The terms that start at `start`, longest first. Of two that are as long, the one with more
    // capitals comes first.
    std::vector<Match> matches_at(std::u32string_view text, size_t start) const;

    // The ids of each two terms that are the same.
    std::vector<std::pair<size_t, size_t>> repeats() const;

  private:
    struct Entry {
        std::u32string key;       // `spelling` in lower case.
        std::u32string spelling;  // With plain spaces and apostrophes.
        size_t id;
    };

    void add(std::u32string_view term, size_t id);

    Capitals capitals_;
    // Sorted by key. Every call with a ban builds this anew, and a tree would be far slower.
    std::vector<Entry> entries_;
};

std::u32string_view trimmed(std::u32string_view text);

// Whether these two characters, side by side, are in the same word.
bool run_together(char32_t before, char32_t after);

}  // namespace unity
