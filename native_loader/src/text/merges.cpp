#include "text/merges.h"

#include <algorithm>
#include <queue>

namespace unity {
namespace {

uint64_t pair_key(uint32_t left, uint32_t right) {
    return uint64_t{left} << 32 | right;
}

}  // namespace

Merges::Merges(const std::vector<std::string_view>& pieces, std::string_view lines) {
    for (size_t id = 0; id < pieces.size(); ++id) ids_.emplace(pieces[id], id);
    const auto known_id = [&](std::string_view piece) {
        const int32_t id = id_of(piece);
        if (id < 0) bad_file("the file's vocabulary lacks the token '", piece, "'");
        return id;
    };
    int32_t rank = 0;
    for (const std::string_view stored : split(lines, '\n')) {
        std::string line(stored);
        std::replace(line.begin(), line.end(), '\0', '\n');
        const auto pair = split(line, ' ');
        if (pair.size() != 2) damaged("'", line, "' is not a merge");
        const int32_t whole = known_id(std::string(pair[0]).append(pair[1]));
        merges_[pair_key(known_id(pair[0]), known_id(pair[1]))] = {rank++, whole};
    }
}

int32_t Merges::id_of(std::string_view piece) const {
    const auto found = ids_.find(piece);
    return found == ids_.end() ? -1 : found->second;
}

std::vector<int32_t> Merges::tokens_in_use() const {
    std::vector<int32_t> tokens;
    for (const auto& [key, merge] : merges_) {
        tokens.insert(tokens.end(), {int32_t(key >> 32), int32_t(key), merge.token});
    }
    return tokens;
}

Tokens Merges::apply(const Tokens& word) const {
    struct Symbol {
        int32_t token, previous, next;
    };
    const auto size = static_cast<int32_t>(word.size());
    std::vector<Symbol> symbols;  // A linked list, from which merges remove symbols.
    for (int32_t i = 0; i < size; ++i) symbols.push_back({word[i], i - 1, i + 1});

    const auto merge_at = [&](int32_t i) -> const Merge* {
        if (i < 0 || symbols[i].next == size) return nullptr;
        const auto found = merges_.find(pair_key(symbols[i].token, symbols[symbols[i].next].token));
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
    Tokens tokens;
    for (int32_t i = 0; i < size; i = symbols[i].next) tokens.push_back(symbols[i].token);
    return tokens;
}

}  // namespace unity
