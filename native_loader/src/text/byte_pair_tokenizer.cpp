// GPT-2's byte-level BPE or, without merges, the longest match of ggml's examples.
#include <algorithm>
#include <array>
#include <queue>
#include <tuple>
#include <unordered_map>

#include "text/byte_spelling.h"
#include "text/tokenizer.h"

namespace unity {
namespace {

// The length of the word that starts `text`. Tokens never cross words. Under `is_ascii`, no other
// character is a letter, a number or a space.
size_t word_length(std::u32string_view text, bool is_ascii) {
    for (const std::u32string_view ending : {U"'s", U"'t", U"'re", U"'ve", U"'m", U"'ll", U"'d"}) {
        if (text.substr(0, ending.size()) == ending) return ending.size();
    }
    enum Class { space, letter, number, other };
    const auto class_of = [&](char32_t c) {
        if (is_ascii && c > 0x7f) return other;
        return is_space(c) ? space : is_letter(c) ? letter : is_number(c) ? number : other;
    };
    size_t end = text.size() > 1 && text[0] == ' ' ? 1 : 0;
    const Class kind = class_of(text[end]);
    while (end < text.size() && class_of(text[end]) == kind) ++end;
    // A run of spaces leaves its last one for the next word.
    return kind == space && end > 1 && end < text.size() ? end - 1 : end;
}

[[noreturn]] void lacks_byte(unsigned char byte) {
    bad_input("the text has the byte ", +byte, ", for which the vocabulary has no token");
}

// Some tokens by their bytes, for finding the longest that starts a text.
class Prefixes {
  public:
    void add(std::string bytes, int32_t token) {
        if (bytes.empty()) return;
        size_t& longest = longest_[static_cast<unsigned char>(bytes[0])];
        longest = std::max(longest, bytes.size());
        tokens_[std::move(bytes)] = token;
    }

    // The token and its length, which is 0 if there is none.
    std::pair<int32_t, size_t> match(std::string_view text) const {
        std::string start(text.substr(0, longest_[static_cast<unsigned char>(text[0])]));
        for (; !start.empty(); start.pop_back()) {
            if (const auto found = tokens_.find(start); found != tokens_.end())
                return {found->second, start.size()};
        }
        return {-1, 0};
    }

  private:
    std::unordered_map<std::string, int32_t> tokens_;
    std::array<size_t, 256> longest_{};
};

class BytePairTokenizer : public Tokenizer {
  public:
    explicit BytePairTokenizer(const StoredVocabulary& vocabulary)
        : Tokenizer(vocabulary), is_text_(pieces().size()) {
        const std::string_view types = vocabulary.types;
        if (!types.empty() && types.size() != pieces().size()) {
            bad_file("the file is damaged: its tokens and their types differ in number");
        }
        if (!vocabulary.merges.empty()) read_merges(vocabulary.merges);
        for (size_t id = 0, last = 0; id < types.size(); ++id) {
            is_text_[id] = types[id] == normal_token || types[id] == added_token;
            if (types[id] == added_token) added_.add(bytes_of(id), id);
            if (types[id] == added_token || types[id] == control_token) {
                added_or_special_.add(unspell(pieces()[id]), id);
            }
            if (!merges_.empty()) continue;
            // The example pads with copies of its last token, and finds the last copy.
            if (types[id] != unused_token) last = id;
            if (types.substr(id + 1, 1) != std::string(1, unused_token))
                words_.add(bytes_of(last), id);
            if (last != id) padded_token_ = last;
        }
    }

    Tokens encode(std::string_view text) const override { return encode_around(added_, text); }

    Tokens encode_with_special(std::string_view text) const override {
        return encode_around(added_or_special_, text);
    }

    std::string bytes_of(int32_t token) const override {
        if (padded_token_ >= 0 && size_t(token) + 1 == pieces().size()) token = padded_token_;
        return is_text_[token] ? unspell(pieces()[token]) : "";
    }

    std::string decode(const Tokens& tokens) const override {
        std::string text;
        for (const int32_t token : tokens) text += bytes_of(token);
        return repair_utf8(text);
    }

    bool starts_word(int32_t token) const override {
        return pieces()[token].substr(0, 2) == "\u0120";
    }

  private:
    struct Merge {
        int32_t rank;
        int32_t token;
    };

    static uint64_t key(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

    void read_merges(std::string_view lines) {
        std::unordered_map<std::string_view, int32_t> ids;
        for (size_t id = 0; id < pieces().size(); ++id) ids.emplace(pieces()[id], id);
        const auto id_of = [&](std::string_view piece) {
            const auto found = ids.find(piece);
            if (found == ids.end()) bad_file("the file's vocabulary lacks the token '", piece, "'");
            is_text_[found->second] = true;
            return found->second;
        };
        for (size_t byte = 0; byte < 256; ++byte) {
            const std::string piece = spell(std::string(1, byte));
            byte_tokens_[byte] = ids.count(piece) ? id_of(piece) : -1;
        }
        for (const std::string_view line : split(lines, '\n')) {
            const auto pair = split(line, ' ');
            if (pair.size() != 2) bad_file("the file is damaged: '", line, "' is not a merge");
            const Merge merge{static_cast<int32_t>(merges_.size()),
                              id_of(std::string(pair[0]).append(pair[1]))};
            merges_.emplace(key(id_of(pair[0]), id_of(pair[1])), merge);
        }
    }

    Tokens encode_around(const Prefixes& whole, std::string_view text) const {
        Tokens tokens;
        size_t start = 0;
        for (size_t i = 0; i < text.size();) {
            const auto [token, length] = whole.match(text.substr(i));
            if (length) {
                encode_words(text.substr(start, i - start), tokens);
                tokens.push_back(token);
                start = i + length;
            }
            i += std::max<size_t>(1, length);
        }
        encode_words(text.substr(start), tokens);
        return tokens;
    }

    void encode_words(std::string_view text, Tokens& tokens) const {
        const std::u32string characters = to_code_points(text);
        for (std::u32string_view rest = characters; !rest.empty();) {
            const size_t length = word_length(rest, merges_.empty());
            const std::string word = to_utf8(rest.substr(0, length));
            merges_.empty() ? match_longest(word, tokens) : encode_word(word, tokens);
            rest.remove_prefix(length);
        }
    }

    void match_longest(std::string_view word, Tokens& tokens) const {
        while (!word.empty()) {
            const auto [token, length] = words_.match(word);
            if (!length) lacks_byte(word[0]);
            tokens.push_back(token);
            word.remove_prefix(length);
        }
    }

    // Applies the lowest-ranked merge again and again, over a linked list of symbols.
    void encode_word(const std::string& word, Tokens& tokens) const {
        struct Symbol {
            int32_t token, previous, next;
        };
        const auto size = static_cast<int32_t>(word.size());
        std::vector<Symbol> symbols;
        for (int32_t i = 0; i < size; ++i) {
            symbols.push_back({byte_tokens_[static_cast<unsigned char>(word[i])], i - 1, i + 1});
            if (symbols[i].token < 0) lacks_byte(word[i]);
        }
        const auto merge_at = [&](int32_t i) -> const Merge* {
            if (i < 0 || symbols[i].next == size) return nullptr;
            const auto found = merges_.find(key(symbols[i].token, symbols[symbols[i].next].token));
            return found == merges_.end() ? nullptr : &found->second;
        };
        using Offer = std::pair<int32_t, int32_t>;  // A rank and a position.
        std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
        const auto offer = [&](int32_t i) {
            if (const Merge* merge = merge_at(i)) offers.emplace(merge->rank, i);
        };
        for (int32_t i = 0; i < size; ++i) offer(i);
        while (!offers.empty()) {
            const auto [rank, i] = offers.top();
            offers.pop();
            const Merge* merge = merge_at(i);
            if (!merge || merge->rank != rank) continue;  // One of the pair has merged since.
            Symbol& absorbed = symbols[symbols[i].next];
            symbols[i] = {merge->token, symbols[i].previous, absorbed.next};
            if (absorbed.next < size) symbols[absorbed.next].previous = i;
            absorbed.token = -1;
            offer(symbols[i].previous);
            offer(i);
        }
        for (int32_t i = 0; i < size; i = symbols[i].next) tokens.push_back(symbols[i].token);
    }

    std::array<int32_t, 256> byte_tokens_;  // Or -1.
    std::unordered_map<uint64_t, Merge> merges_;
    std::vector<bool> is_text_;  // A token that no text can make is a special one.
    Prefixes added_;
    Prefixes added_or_special_;
    Prefixes words_;  // Used in place of merges, if there are none.
    int32_t padded_token_ = -1;
};

}  // namespace

std::unique_ptr<Tokenizer> open_byte_pairs(const StoredVocabulary& vocabulary) {
    return std::make_unique<BytePairTokenizer>(vocabulary);
}

}  // namespace unity
