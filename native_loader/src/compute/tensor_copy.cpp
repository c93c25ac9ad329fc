#include "compute/tensor_copy.h"

#include <algorithm>

namespace unity {

TensorCopy::TensorCopy(const TensorData& data, PageArena* arena)
    : data_(data), has_block_(data.num_blocks()), num_missing_(data.num_blocks()) {
    memory_ = arena ? arena->allocate(data.size)
                    : static_cast<char*>(own_memory_.emplace(data.size, PageSize::small).data());
}

std::string_view TensorCopy::bytes(size_t start, size_t count) const {
    count = std::min(count, data_.size - start);
    constexpr size_t block = TensorData::block_bytes;
    if (!is_complete()) read_missing(start / block, (start + count + block - 1) / block);
    return {memory_ + start, count};
}

std::string_view TensorCopy::all_bytes(const Share& share) const {
    if (!is_complete()) {
        prefer_page_size(PageSize::huge, memory_, data_.size);
        constexpr size_t size = TensorData::chunk_bytes;
        share(data_.num_chunks(), [&](int64_t chunk) { bytes(chunk * size, size); });
    }
    return {memory_, data_.size};
}

void TensorCopy::read_missing(size_t first_block, size_t end_block) const {
    for (size_t first = first_block; first < end_block; ++first) {
        if (has_block_[first]) continue;
        const size_t chunk = first / TensorData::blocks_per_chunk;
        const std::lock_guard lock(mutexes_[chunk % mutexes_.size()]);
        const size_t limit = std::min(end_block, (chunk + 1) * TensorData::blocks_per_chunk);
        size_t end = first;
        while (end < limit && !has_block_[end]) ++end;
        data_.read_blocks(first, end, memory_ + first * TensorData::block_bytes);
        for (size_t block = first; block < end; ++block) {
            has_block_[block].store(true, std::memory_order_release);
        }
        num_missing_ -= end - first;
    }
}

}  // namespace unity
