#include "text/tokenizer.h"

#include <algorithm>

#include "file/pieces.h"

namespace unity {

std::unique_ptr<Tokenizer> Tokenizer::open(const StoredVocabulary& vocabulary) {
    if (vocabulary.pieces.empty()) bad_input("the file has no vocabulary");
    const bool has_model = !vocabulary.sentencepiece.empty() || vocabulary.unigram;
    if (has_model && !vocabulary.pipeline.empty()) return open_metaspace(vocabulary);
    const bool is_byte_level =
        !vocabulary.unigram && (!vocabulary.merges.empty() || !vocabulary.types.empty());
    return is_byte_level ? open_byte_pairs(vocabulary) : open_sentencepiece(vocabulary);
}

Tokenizer::Tokenizer(const StoredVocabulary& vocabulary) : pieces_(pieces_of(vocabulary)) {}

int32_t Tokenizer::find(std::string_view piece) const {
    const auto found = std::find(pieces_.begin(), pieces_.end(), piece);
    return found == pieces_.end() ? -1 : found - pieces_.begin();
}

}  // namespace unity
