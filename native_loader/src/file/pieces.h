// The pieces of a stored vocabulary, each of which may be any bytes.
#pragma once

#include "file/model_file.h"

namespace unity {

size_t count_pieces(const StoredVocabulary& vocabulary);
std::vector<std::string_view> pieces_of(const StoredVocabulary& vocabulary);

// Adds a length to those that `StoredVocabulary::lengths` is to view.
void append_length(std::string& lengths, uint32_t length);

// Gives the file's vocabulary a copy of these pieces.
template <class Pieces>
void set_pieces(ModelFile& file, const Pieces& pieces) {
    std::string joined, lengths;
    for (const auto& piece : pieces) {
        if (!lengths.empty()) joined += '\0';
        joined += piece;
        append_length(lengths, piece.size());
    }
    file.vocabulary.pieces = file.hold(std::move(joined));
    file.vocabulary.lengths = file.hold(std::move(lengths));
}

}  // namespace unity
