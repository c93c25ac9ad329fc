#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace unity {

using Value = std::variant<bool, int64_t, double, std::string>;

// Keys and values in the order of the file.
class Config {
  public:
    using Entry = std::pair<std::string, Value>;

    void set(std::string key, Value value) {
        const auto [slot, is_new] = index_.try_emplace(key, entries_.size());
        if (is_new) entries_.emplace_back();
        entries_[slot->second] = {std::move(key), std::move(value)};
    }

    const Value* find(const std::string& key) const {
        const auto slot = index_.find(key);
        return slot == index_.end() ? nullptr : &entries_[slot->second].second;
    }

    // Returns the key's value, or null if the key is absent or holds another type.
    template <class T>
    const T* get(const std::string& key) const {
        return std::get_if<T>(find(key));
    }

    template <class T>
    T get_or(const std::string& key, T absent = {}) const {
        const T* value = get<T>(key);
        return value ? *value : absent;
    }

    // Copies the entries whose keys start with `prefix` into `target`, with the prefix removed.
    void copy_section(std::string_view prefix, Config& target) const {
        for (const auto& [key, value] : entries_) {
            if (key.compare(0, prefix.size(), prefix) == 0) {
                target.set(key.substr(prefix.size()), value);
            }
        }
    }

    const std::vector<Entry>& entries() const { return entries_; }

  private:
    std::vector<Entry> entries_;
    std::unordered_map<std::string, size_t> index_;
};

inline bool ends_with(std::string_view text, std::string_view end) {
    return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

inline std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
        parts.push_back(text.substr(start, text.find(separator, start) - start));
    }
    return parts;
}

// Adds an item to a list, unless it is empty.
inline void extend(std::string& list, char separator, std::string_view item) {
    if (!list.empty() && !item.empty()) list += separator;
    list += item;
}

inline std::string join(const std::string& parent, const std::string& child) {
    return parent.empty() ? child : parent + "." + child;
}

inline std::string parent_of(const std::string& name) {
    const size_t dot = name.rfind('.');
    return dot == std::string::npos ? "" : name.substr(0, dot);
}

}  // namespace unity
