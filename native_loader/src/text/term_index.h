// Finds a user's words and phrases in a text, as whole words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace unity {

// Any run of spaces matches any other, a typographic apostrophe matches a plain one, and an accent
// may be a character of its own. In a script that has no spaces, a term may start and end anywhere.
class TermIndex {
  public:
    static constexpr size_t max_length = 200;

    enum class FirstLetter { as_given, either_case };

    struct Match {
        size_t end;
        size_t id;
    };

    // Returns the id that the term has now, which is an earlier one if it was there already.
    // Throws if it is blank or too long, or has a line break.
    size_t add(std::u32string_view term, FirstLetter first_letter, size_t id);

    // The terms that start at `start`, longest first. Of two that are as long, the one that is
    // spelled as the text is comes first.
    std::vector<Match> matches_at(std::u32string_view text, size_t start) const;

  private:
    using Node = uint32_t;
    // Each of the two has a tree. The second holds its first letters in lower case.
    static constexpr Node exact_root = 0;
    static constexpr Node caseless_root = 1;

    static uint64_t edge(Node from, char32_t c) { return uint64_t{from} << 32 | c; }
    static char32_t spelling_after(Node node, char32_t c);

    size_t add_spelling(std::u32string_view term, Node root, size_t id);
    void find(std::u32string_view text, size_t start, Node root, std::vector<Match>& found) const;

    std::unordered_map<uint64_t, Node> children_;
    std::unordered_map<Node, size_t> ids_;
};

std::u32string_view trimmed(std::u32string_view text);

// Whether these two characters, side by side, are in the same word.
bool run_together(char32_t before, char32_t after);

}  // namespace unity
