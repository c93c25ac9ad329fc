#include "file/part.h"

#include <algorithm>

#include "base/crc32.h"
#include "base/error.h"
#include "file/cursor.h"

namespace unity {
namespace {

[[noreturn]] void changed(const std::string& when) {
    throw Error(UNITY_ERROR_CHANGED,
                concat("the file changed ", when, "; load it again when nothing is writing to it"));
}

}  // namespace

void TensorData::read_blocks(size_t first, size_t end, char* target) const {
    within(part_.origin.name, [&] {
        while (first < end) {
            const size_t place = first % blocks_per_chunk;
            const size_t stop = std::min(end, first - place + blocks_per_chunk);
            const size_t count = std::min(stop * block_bytes, size) - first * block_bytes;
            const uint32_t before = place ? fingerprints[first - 1] : 0;
            if (!part_.file.read(offset + first * block_bytes, count, target) ||
                crc32({target, count}, before) != fingerprints[stop - 1]) {
                changed("after the model was loaded, and no longer has its " + name);
            }
            target += count;
            first = stop;
        }
    });
}

std::string_view TensorData::read(size_t start, size_t count, std::vector<char>& scratch) const {
    count = std::min(count, size - start);
    const size_t first = start / block_bytes, end = (start + count + block_bytes - 1) / block_bytes;
    const size_t needed_bytes = std::min(end * block_bytes, size) - first * block_bytes;
    if (scratch.size() < needed_bytes) scratch.resize(needed_bytes);
    read_blocks(first, end, scratch.data());
    return {scratch.data() + start % block_bytes, count};
}

std::string_view TensorData::hold() const {
    return part_.hold(offset, size, name);
}

void Part::read(uint64_t offset, size_t size_bytes, char* target) const {
    if (!file.read(offset, size_bytes, target)) changed("while it was being read");
}

std::string_view Part::hold(uint64_t offset, uint64_t size_bytes, std::string_view what) {
    if (size_bytes > max_value_bytes) {
        damaged(what, " claims ", size_bytes, " bytes, but the limit is ", max_value_bytes);
    }
    held_.push_back(std::unique_ptr<char[]>(new char[size_bytes]));
    read(offset, size_bytes, held_.back().get());
    return {held_.back().get(), size_t(size_bytes)};
}

void Part::check_unchanged() const {
    if (file.was_written()) changed("while it was being read");
}

}  // namespace unity
