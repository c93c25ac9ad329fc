#include "search/word_ban.h"

#include "base/error.h"
#include "base/unicode.h"

namespace unity {
namespace {

TermIndex index_of(const char* const* words) {
    return within("ban", [&] {
        std::vector<std::u32string> all;
        for (; words && *words; ++words) all.push_back(to_code_points(*words));
        return TermIndex(all, TermIndex::Capitals::ignored);
    });
}

}  // namespace

WordBan::WordBan(const char* const* words, const Tokenizer& tokenizer)
    : tokenizer_(tokenizer), words_(index_of(words)) {
    while (words && words[size_]) ++size_;
}

WordBan::Verdict WordBan::judge(const Tokens& tokens, size_t first) const {
    const std::string bytes = tokenizer_.decode({tokens.begin() + first, tokens.end()});
    std::u32string text = to_code_points(repair_utf8(bytes));
    // The first bytes of a character do not tell whether it is a letter.
    while (!text.empty() && text.back() == U'\ufffd') text.pop_back();
    return judge(text);
}

void WordBan::check(std::u32string_view text, const char* what) const {
    if (judge(text) == Verdict::allowed) return;
    bad_input(what, " '", to_utf8(text), "' has a banned word");
}

WordBan::Verdict WordBan::judge(std::u32string_view text) const {
    Verdict verdict = Verdict::allowed;
    for (size_t start = 0; start < text.size(); ++start) {
        for (const TermIndex::Match& match : words_.matches_at(text, start)) {
            if (match.end < text.size()) return Verdict::banned;
            verdict = Verdict::unfinished;
        }
    }
    return verdict;
}

}  // namespace unity
