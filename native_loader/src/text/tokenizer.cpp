#include "text/tokenizer.h"

#include <algorithm>

#include "file/pieces.h"

namespace unity {

std::unique_ptr<Tokenizer> Tokenizer::open(const StoredVocabulary& vocabulary) {
    if (vocabulary.pieces.empty()) bad_input("the file has no vocabulary");
    if (!vocabulary.pipeline.empty() && !vocabulary.sentencepiece.empty()) {
        return open_metaspace(vocabulary);
    }
    if (vocabulary.unigram) {
        return vocabulary.pipeline.empty() ? open_sentencepiece(vocabulary)
                                           : open_metaspace(vocabulary);
    }
    const bool is_byte_level = !vocabulary.merges.empty() || !vocabulary.types.empty();
    return is_byte_level ? open_byte_pairs(vocabulary) : open_sentencepiece(vocabulary);
}

Tokenizer::Tokenizer(const StoredVocabulary& vocabulary) : pieces_(pieces_of(vocabulary)) {}

int32_t Tokenizer::find(std::string_view piece) const {
    const auto found = std::find(pieces_.begin(), pieces_.end(), piece);
    return found == pieces_.end() ? -1 : found - pieces_.begin();
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
        parts.push_back(text.substr(start, text.find(separator, start) - start));
    }
    return parts;
}

std::string_view language_of(std::string_view piece) {
    const bool is_wrapped =
        piece.size() >= 6 && piece.substr(0, 2) == "__" && ends_with(piece, "__");
    return is_wrapped && piece[2] >= 'a' && piece[2] <= 'z' ? piece.substr(2, piece.size() - 4)
                                                            : "";
}

}  // namespace unity
