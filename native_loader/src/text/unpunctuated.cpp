#include "text/unpunctuated.h"

#include <algorithm>

#include "base/unicode.h"
#include "text/scripts.h"

namespace unity {
namespace {

using namespace scripts;
// In characters. Half of the sentences in Thai news have between 75 and 160.
constexpr size_t shortest_piece = 70;
constexpr size_t longest_piece = 190;
// In other scripts, a shorter text may well be one sentence that lacks its stop.
constexpr size_t longest_unpunctuated = 400;

// These scripts put spaces between clauses and sentences, but not between words.
bool spaces_clauses(char32_t c) {
    return is_thai(c) || is_lao_or_khmer(c);
}

bool should_cut(View text, bool ends_in_stop) {
    const auto is_mostly = [&](auto belongs) {
        return static_cast<size_t>(std::count_if(text.begin(), text.end(), belongs)) >
               text.size() / 2;
    };
    if (text.size() <= longest_piece) return false;
    if (is_mostly(is_thai)) return true;
    if (ends_in_stop) return false;
    if (is_mostly(is_lao_or_khmer)) return true;
    return text.size() > longest_unpunctuated && text.find_first_of(U",;،、，") == View::npos;
}

// Names and numbers have spaces around them too, so a space between long phrases is the best.
size_t shorter_phrase_around(View text, size_t space) {
    constexpr size_t enough = 30;
    size_t length = 0;
    while (length < enough && spaces_clauses(text[space - 1 - length]) &&
           spaces_clauses(text[space + 1 + length])) {
        ++length;
    }
    return length;
}

// Returns the position of the best space to cut at, or the text's length if there is none.
size_t find_cut(View text) {
    constexpr size_t shortest_rest = 40;
    size_t best = text.size(), best_score = 0;
    for (size_t i = shortest_piece; i + shortest_rest < text.size(); ++i) {
        if (i > longest_piece && best < text.size()) break;
        if (!is_space(text[i]) || is_space(text[i - 1])) continue;
        const size_t score = shorter_phrase_around(text, i);
        if (score > best_score || best_score == 0) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

}  // namespace

std::vector<View> split_unpunctuated(View text, bool ends_in_stop) {
    if (!should_cut(text, ends_in_stop)) return {text};
    std::vector<View> pieces;
    while (!text.empty()) {
        pieces.push_back(text.substr(0, text.size() > longest_piece ? find_cut(text) : View::npos));
        text.remove_prefix(pieces.back().size());
        while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    }
    return pieces;
}

}  // namespace unity
