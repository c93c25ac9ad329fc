#include "file/pieces.h"

#include <algorithm>

namespace unity {

size_t count_pieces(const StoredVocabulary& vocabulary) {
    if (!vocabulary.lengths.empty()) return vocabulary.lengths.size() / sizeof(uint32_t);
    return 1 + std::count(vocabulary.pieces.begin(), vocabulary.pieces.end(), '\0');
}

std::vector<std::string_view> pieces_of(const StoredVocabulary& vocabulary) {
    const std::string_view joined = vocabulary.pieces;
    Cursor lengths(vocabulary.lengths);
    std::vector<std::string_view> pieces;
    size_t start = 0;
    while (start <= joined.size() && (vocabulary.lengths.empty() || lengths.remaining())) {
        const size_t length = vocabulary.lengths.empty()
                                  ? std::min(joined.find('\0', start), joined.size()) - start
                                  : lengths.read<uint32_t>("the lengths of the tokens");
        pieces.push_back(joined.substr(start, length));
        start += std::min(length, joined.size() + 1) + 1;
    }
    if (start != joined.size() + 1 || lengths.remaining()) {
        damaged("its tokens do not have the lengths that it gives");
    }
    return pieces;
}

void append_length(std::string& lengths, uint32_t length) {
    lengths.append(reinterpret_cast<const char*>(&length), sizeof(length));
}

}  // namespace unity
