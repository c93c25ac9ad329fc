#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <unordered_map>

namespace unity {

// Values under keys of text, for finding the longest key that starts a text.
template <class Char, class Value>
class Prefixes {
  public:
    struct Match {
        const Value* value;  // Null if no key starts the text.
        size_t length;
    };

    // Replaces an earlier value under `key`.
    void add(std::basic_string<Char> key, Value value) {
        if (key.empty()) return;
        size_t& longest = longest_by_start_[key[0]];
        longest = std::max(longest, key.size());
        values_.insert_or_assign(std::move(key), std::move(value));
    }

    // `text` must not be empty.
    Match match(std::basic_string_view<Char> text) const {
        const auto longest = longest_by_start_.find(text[0]);
        if (longest == longest_by_start_.end()) return {nullptr, 0};
        for (std::basic_string<Char> key(text.substr(0, longest->second)); !key.empty();
             key.pop_back()) {
            const auto found = values_.find(key);
            if (found != values_.end()) return {&found->second, key.size()};
        }
        return {nullptr, 0};
    }

  private:
    std::unordered_map<std::basic_string<Char>, Value> values_;
    std::unordered_map<Char, size_t> longest_by_start_;
};

}  // namespace unity
