#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"

namespace unity {

// These limits are far above any real model's needs. `formats/binary.py` has the same ones.
constexpr size_t max_name_bytes = 1024;
constexpr size_t max_entries = 1 << 20;  // The most keys, and the most tensors.
constexpr size_t max_tokens = 1 << 22;
constexpr size_t max_value_bytes = 1 << 28;

// Reads little-endian values in sequence, never past the end. `what` names the value in errors.
class Cursor {
  public:
    explicit Cursor(std::string_view bytes) : bytes_(bytes) {}

    size_t offset() const { return offset_; }
    size_t remaining() const { return bytes_.size() - offset_; }

    std::string_view take(uint64_t size_bytes, std::string_view what) {
        if (size_bytes > remaining()) truncated(what);
        offset_ += size_bytes;
        return bytes_.substr(offset_ - size_bytes, size_bytes);
    }

    template <class T>
    T read(std::string_view what) {
        T value;
        std::memcpy(&value, take(sizeof(T), what).data(), sizeof(T));
        return value;
    }

    // Reads a number of items, and returns it. Throws if it is over `limit`, or if that many items
    // could not fit in the rest of the file.
    size_t count(std::string_view what, size_t min_item_bytes, size_t limit = max_entries) {
        const auto items = read<uint64_t>(what);
        if (items > remaining() / min_item_bytes) truncated(what);
        if (items > limit)
            bad_file("the file is damaged: ", what, " claims ", items, " items, but the limit is ",
                     limit);
        return items;
    }

    template <class Length>
    std::string name(std::string_view what) {
        const auto length = read<Length>(what);
        if (length == 0 || size_t(length) > max_name_bytes) {
            bad_file("the file is damaged: ", what, " claims ", length, " bytes");
        }
        return std::string(take(length, what));
    }

  private:
    [[noreturn]] void truncated(std::string_view what) const {
        bad_file("the file is truncated or damaged: ", what, " does not fit in its ", bytes_.size(),
                 " bytes; download it again");
    }

    std::string_view bytes_;
    size_t offset_ = 0;
};

}  // namespace unity
