#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer.h"

namespace unity {

// The pairs that byte-pair encoding joins, in order of priority.
class Merges {
  public:
    // `lines` has one pair of pieces to a line, with NUL for a piece's own line break. The pieces'
    // memory must outlive this.
    Merges(const std::vector<std::string_view>& pieces, std::string_view lines);

    // -1 if there is no such piece.
    int32_t id_of(std::string_view piece) const;
    // The tokens that some merge takes or makes.
    std::vector<int32_t> tokens_in_use() const;

    // Joins the pair that comes first among the merges, again and again.
    Tokens apply(const Tokens& word) const;

  private:
    struct Merge {
        int32_t rank;
        int32_t token;
    };

    std::unordered_map<std::string_view, int32_t> ids_;
    std::unordered_map<uint64_t, Merge> merges_;  // By the two tokens.
};

}  // namespace unity
