// Finds sequences that say the same thing over and over.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace unity {

// Follows a sequence, in constant time and space for each token.
class LoopTracker {
  public:
    static constexpr int64_t max_period = 64;
    static constexpr int64_t min_repeats = 4;
    static constexpr int64_t min_length = 24;  // A shorter loop may be meant: "no, no, no, no".

    // Notes the last of `tokens`. Call it with the whole sequence so far, each time that grows by
    // one.
    void push(const int32_t* tokens, int64_t size) {
        for (int64_t period = 1; period <= std::min(max_period, size - 1); ++period) {
            int32_t& matches = matches_[period - 1];
            matches = tokens[size - 1] == tokens[size - 1 - period] ? matches + 1 : 0;
        }
    }

    // Returns the length of the longest ending that repeats one n-gram at least `repeats` times, or
    // 0 if there is none.
    int64_t length(int64_t repeats = min_repeats) const {
        int64_t longest = 0;
        for (int64_t period = 1; period <= max_period; ++period) {
            const int64_t span = matches_[period - 1] + period;
            if (span >= repeats * period) longest = std::max(longest, span);
        }
        return longest;
    }

  private:
    // For each period, how many tokens in a row have equalled the token that many places earlier.
    std::array<int32_t, max_period> matches_{};
};

// Returns, in sorted order, the tokens that would repeat an n-gram of `tokens` if they came next.
// Returns none if `n` is 0.
inline std::vector<int32_t> repeating_tokens(const std::vector<int32_t>& tokens, int64_t n) {
    const int64_t size = tokens.size();
    std::vector<int32_t> found;
    for (int64_t start = 0; n > 0 && start + n <= size; ++start) {
        if (std::equal(tokens.end() - (n - 1), tokens.end(), tokens.begin() + start)) {
            found.push_back(tokens[start + n - 1]);
        }
    }
    std::sort(found.begin(), found.end());
    return found;
}

// Returns the length of the longest stretch of `tokens` that is one n-gram several times over.
inline int64_t longest_loop(const std::vector<int32_t>& tokens) {
    LoopTracker tracker;
    int64_t longest = 0;
    for (size_t size = 1; size <= tokens.size(); ++size) {
        tracker.push(tokens.data(), size);
        longest = std::max(longest, tracker.length(LoopTracker::min_repeats - 1));
    }
    return longest;
}

}  // namespace unity
