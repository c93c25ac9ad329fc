// A search for another wording returns to the first wording once it is past a hole.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace unity {

// `guide` is the first wording from its first <unk> on. If `tokens` have met it again soon after an
// <unk>, returns its next token. The search is left free before each further <unk>.
inline std::optional<int32_t> guided_token(const std::vector<int32_t>& tokens,
                                           const std::vector<int32_t>& guide, int32_t unk) {
    constexpr size_t min_shared = 2, max_skipped = 8, num_free_before_unk = 4;
    size_t best = 0, most_shared = min_shared - 1, last_unk = 0;
    for (size_t next = 1; next < guide.size(); ++next) {
        if (guide[next - 1] == unk) last_unk = next - 1;
        size_t shared = 0;
        while (shared < std::min(next, tokens.size()) &&
               guide[next - 1 - shared] == tokens[tokens.size() - 1 - shared]) {
            ++shared;
        }
        if (shared <= most_shared || next - shared > last_unk + max_skipped) continue;
        best = next;
        most_shared = shared;
    }
    const auto horizon = guide.begin() + std::min(guide.size(), best + num_free_before_unk);
    if (best == 0 || std::count(guide.begin() + best, horizon, unk)) return std::nullopt;
    return guide[best];
}

}  // namespace unity
