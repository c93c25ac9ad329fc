// GPT-2's byte-level BPE.
#include <array>
#include <queue>
#include <tuple>
#include <unordered_map>

#include "text/tokenizer.h"
#include "text/unicode.h"

namespace unity {
namespace {

// Pieces spell each byte as a printable character: itself if it is one, or else the next from
// U+100.
std::array<char32_t, 256> byte_spellings() {
    std::array<char32_t, 256> spellings;
    char32_t next = 0x100;
    for (char32_t byte = 0; byte < 256; ++byte) {
        const bool is_printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        spellings[byte] = is_printable ? byte : next++;
    }
    return spellings;
}

// The length of the word that starts `text`. Merges never cross words.
size_t word_length(std::u32string_view text) {
    for (const std::u32string_view ending : {U"'s", U"'t", U"'re", U"'ve", U"'m", U"'ll", U"'d"}) {
        if (text.substr(0, ending.size()) == ending) return ending.size();
    }
    enum Class { space, letter, number, other };
    const auto class_of = [](char32_t c) {
        return is_space(c) ? space : is_letter(c) ? letter : is_number(c) ? number : other;
    };
    size_t end = text.size() > 1 && text[0] == ' ' ? 1 : 0;
    const Class kind = class_of(text[end]);
    while (end < text.size() && class_of(text[end]) == kind) ++end;
    // A run of spaces leaves its last one for the next word.
    return kind == space && end > 1 && end < text.size() ? end - 1 : end;
}

class BytePairTokenizer : public Tokenizer {
  public:
    explicit BytePairTokenizer(const StoredVocabulary& vocabulary) : Tokenizer(vocabulary) {
        std::unordered_map<std::string_view, int32_t> ids;
        for (size_t id = 0; id < pieces().size(); ++id) ids.emplace(pieces()[id], id);
        const auto id_of = [&](std::string_view piece) {
            const auto found = ids.find(piece);
            if (found == ids.end()) bad_file("the file's vocabulary lacks the token '", piece, "'");
            return found->second;
        };
        const auto spellings = byte_spellings();
        for (size_t byte = 0; byte < spellings.size(); ++byte) {
            byte_tokens_[byte] = id_of(to_utf8({&spellings[byte], 1}));
            bytes_[spellings[byte]] = static_cast<char>(byte);
        }
        for (const std::string_view line : split(vocabulary.merges, '\n')) {
            const auto pair = split(line, ' ');
            if (pair.size() != 2) bad_file("the file is damaged: '", line, "' is not a merge");
            const Merge merge{static_cast<int32_t>(merges_.size()),
                              id_of(concat(pair[0], pair[1]))};
            merges_.emplace(key(id_of(pair[0]), id_of(pair[1])), merge);
        }
        is_text_.resize(pieces().size());
        for (const int32_t token : byte_tokens_) is_text_[token] = true;
        for (const auto& [pair, merge] : merges_) is_text_[merge.token] = true;
    }

    Tokens encode(std::string_view text) const override {
        Tokens tokens;
        const std::u32string characters = to_code_points(text);
        for (std::u32string_view rest = characters; !rest.empty();) {
            const size_t length = word_length(rest);
            encode_word(to_utf8(rest.substr(0, length)), tokens);
            rest.remove_prefix(length);
        }
        return tokens;
    }

    std::string decode(const Tokens& tokens) const override {
        std::string text;
        for (const int32_t token : tokens) {
            if (!is_text_[token]) continue;
            for (const char32_t c : to_code_points(pieces()[token])) {
                if (const auto byte = bytes_.find(c); byte != bytes_.end()) text += byte->second;
            }
        }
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

    // Applies the lowest-ranked merge again and again, over a linked list of symbols.
    void encode_word(const std::string& word, Tokens& tokens) const {
        struct Symbol {
            int32_t token, previous, next;
        };
        const auto size = static_cast<int32_t>(word.size());
        std::vector<Symbol> symbols;
        for (int32_t i = 0; i < size; ++i) {
            symbols.push_back({byte_tokens_[static_cast<unsigned char>(word[i])], i - 1, i + 1});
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

    std::array<int32_t, 256> byte_tokens_;
    std::unordered_map<char32_t, char> bytes_;
    std::unordered_map<uint64_t, Merge> merges_;
    std::vector<bool> is_text_;  // A token that no text can make is a special one.
};

}  // namespace

std::unique_ptr<Tokenizer> open_byte_pairs(const StoredVocabulary& vocabulary) {
    return std::make_unique<BytePairTokenizer>(vocabulary);
}

}  // namespace unity
