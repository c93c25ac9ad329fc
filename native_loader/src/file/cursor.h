#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"
#include "file/part.h"

namespace unity {

// These limits are far above any real model's needs. `formats/binary.py` has the same ones.
constexpr size_t max_name_bytes = 1024;
constexpr size_t max_entries = 1 << 20;  // The most keys, and the most tensors.
constexpr size_t max_tokens = 1 << 22;
constexpr size_t max_value_bytes = 1 << 28;

// Reads little-endian values in sequence, never past the end. `what` names the value in errors.
class Cursor {
  public:
    explicit Cursor(std::string_view bytes) : size_(bytes.size()), window_(bytes) {}
    // The bytes that this takes from a file last as long as the `part`.
    explicit Cursor(Part& part) : part_(&part), size_(part.file.size()) {}

    uint64_t offset() const { return offset_; }
    uint64_t remaining() const { return size_ - offset_; }

    std::string_view take(uint64_t size_bytes, std::string_view what) {
        if (size_bytes > remaining()) truncated(what);
        if (size_bytes > window_.size()) move_window(size_bytes, what);
        const std::string_view taken = window_.substr(0, size_bytes);
        window_.remove_prefix(size_bytes);
        offset_ += size_bytes;
        return taken;
    }

    // Passes over the data of a tensor in a file, without reading it.
    TensorData& skip_tensor(uint64_t size_bytes, const std::string& name) {
        if (size_bytes > remaining()) truncated(name);
        window_.remove_prefix(std::min<uint64_t>(size_bytes, window_.size()));
        read_ahead_bytes_ = min_read_ahead_bytes;
        offset_ += size_bytes;
        return part_->all_data.emplace_back(*part_, name, offset_ - size_bytes, size_bytes);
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
        if (items > limit) damaged(what, " claims ", items, " items, but the limit is ", limit);
        return items;
    }

    template <class Length>
    std::string name(std::string_view what) {
        const auto length = read<Length>(what);
        if (length == 0 || uint64_t(length) > max_name_bytes) {
            damaged(what, " claims ", length, " bytes");
        }
        return std::string(take(length, what));
    }

  private:
    // Between two tensors there is little to read, and in a header there is much.
    static constexpr size_t min_read_ahead_bytes = 256, max_read_ahead_bytes = 1 << 20;

    void move_window(uint64_t size_bytes, std::string_view what) {
        const uint64_t ahead = std::min<uint64_t>(read_ahead_bytes_, remaining());
        window_ = part_->hold(offset_, std::max(size_bytes, ahead), what);
        read_ahead_bytes_ = std::min(2 * read_ahead_bytes_, max_read_ahead_bytes);
    }

    [[noreturn]] void truncated(std::string_view what) const {
        bad_file("the file is truncated or damaged: ", what, " does not fit in its ", size_,
                 " bytes; download it again");
    }

    Part* part_ = nullptr;
    uint64_t size_;
    uint64_t offset_ = 0;
    std::string_view window_;  // The bytes from `offset_` that are in memory.
    size_t read_ahead_bytes_ = min_read_ahead_bytes;
};

}  // namespace unity
