#include "tasks/translate/source_text.h"

#include <algorithm>

#include "base/unicode.h"
#include "text/spelling.h"
#include "text/unreadable.h"

namespace unity {
namespace {

// These models were trained on sentences, and drop content from inputs much longer than this.
constexpr int64_t max_sentence_tokens = 256;
constexpr size_t max_unknown_listed = 8;

// Returns where to cut, within the second half of the next `limit` tokens. That is after a clause
// if possible, or else between words.
Tokens::const_iterator best_cut(const Tokenizer& tokenizer, Tokens::const_iterator start,
                                int64_t limit) {
    int64_t word_start = 0;
    for (int64_t i = limit; i > limit / 2; --i) {
        const std::string_view before = tokenizer.pieces()[start[i - 1]];
        if (!tokenizer.starts_word(start[i])) continue;
        if (before.find_first_of(".,;:") != std::string_view::npos) return start + i;
        word_start = std::max(word_start, i);
    }
    if (word_start) return start + word_start;
    int64_t end = limit;  // Byte fallback spells one character in several tokens.
    while (end > 1 && tokenizer.continues_character(start[end])) --end;
    return start + end;
}

}  // namespace

void UnknownCharacters::note(const Tokenizer& tokenizer, std::string_view text) {
    for (const std::string& part : tokenizer.unknown_parts(text)) {
        for (const char32_t c : to_code_points(part)) {
            if (characters_.size() < max_unknown_listed) characters_.insert(c);
        }
    }
}

void UnknownCharacters::note_misread(const Tokenizer& tokenizer, std::u32string_view text) {
    for (const char32_t& c : text) {
        if (!is_misread(c) || characters_.size() == max_unknown_listed) continue;
        const std::string written = to_utf8({&c, 1});
        if (tokenizer.decode(tokenizer.encode(written)).find(written) == std::string::npos) {
            characters_.insert(c);
        }
    }
}

std::string UnknownCharacters::warning() const {
    if (characters_.empty()) return "";
    std::string message = "the model does not know these characters:";
    for (const char32_t c : characters_) message += " " + to_utf8({&c, 1});
    return message;
}

int64_t sentence_limit(const ModelFile& file, const unity_options& options, int64_t max_seq_len) {
    int64_t limit = max_sentence_tokens;
    // The user did not choose the model's own limit on its output, and would lose the end of a long
    // sentence to it. So sentences are kept short enough for their translations to grow by half.
    const auto* own_limit = file.generation.get<int64_t>("max_length");
    if (own_limit && *own_limit == options.max_length && *own_limit != 0) {
        limit = std::clamp(*own_limit * 2 / 3, max_sentence_tokens / 2, max_sentence_tokens);
    }
    return std::clamp<int64_t>(max_seq_len / 2, 1, limit);
}

void check_length(const char* what, int64_t size, int64_t limit, bool truncate) {
    if (size <= limit || truncate) return;
    bad_input(what, " has ", size, " tokens, but the model takes at most ", limit,
              "; split it, or pass --truncate to use its start");
}

Tokens encode_sentence(const Lexicon& lexicon, std::u32string_view sentence,
                       UnknownCharacters& unknown) {
    const Tokenizer& tokenizer = *lexicon.tokenizer;
    Tokens tokens = tokenizer.encode(to_utf8(sentence));
    if (!std::count(tokens.begin(), tokens.end(), lexicon.source_unk)) return tokens;
    const std::string text = to_utf8(with_known_punctuation(sentence, tokenizer));
    unknown.note(tokenizer, text);
    return tokenizer.encode(text);
}

std::vector<Tokens> cut_to_fit(const Tokenizer& tokenizer, const Tokens& tokens, int64_t limit) {
    std::vector<Tokens> parts;
    auto start = tokens.begin();
    while (tokens.end() - start > limit) {
        parts.emplace_back(start, best_cut(tokenizer, start, limit));
        start += parts.back().size();
    }
    parts.emplace_back(start, tokens.end());
    return parts;
}

}  // namespace unity
