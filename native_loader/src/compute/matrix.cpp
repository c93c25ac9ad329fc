#include "compute/matrix.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace unity {

void decode_row(ggml_type type, std::string_view row, int64_t size, float* values) {
    if (type == GGML_TYPE_F32) {
        std::memcpy(values, row.data(), row.size());
    } else {
        std::vector<uint64_t> aligned(row.size() / 8 + 1);
        std::memcpy(aligned.data(), row.data(), row.size());
        ggml_get_type_traits(type)->to_float(aligned.data(), values, size);
    }
}

const TensorCopy& Matrix::keep(PageArena* memory) const {
    const std::lock_guard lock(copy_mutex_);
    if (!copy_) copy_ = std::make_shared<const TensorCopy>(data_, memory);
    is_kept_ = true;
    return *copy_;
}

const TensorCopy& Matrix::kept_rows() const {
    return keep(nullptr);
}

std::string_view Matrix::keep_whole(const Share& share) const {
    return keep(&arena).all_bytes(share);
}

void Matrix::preload(const Share& share) const {
    std::unique_lock lock(copy_mutex_);
    if (!copy_ && is_released_) return;
    if (!copy_) copy_ = std::make_shared<const TensorCopy>(data_);
    const std::shared_ptr<const TensorCopy> copy = copy_;
    lock.unlock();
    copy->all_bytes(share);
}

std::string_view Matrix::read_rows(int64_t first, int64_t count, std::vector<char>& scratch) const {
    const size_t start = first * row_bytes, size = std::min(count, num_rows - first) * row_bytes;
    std::unique_lock lock(copy_mutex_);
    if (copy_ && copy_->is_complete()) return copy_->bytes(start, size);
    lock.unlock();
    return data_.read(start, size, scratch);
}

void Matrix::release() const {
    const std::lock_guard lock(copy_mutex_);
    if (is_kept_ || (is_tied && !place_on_device)) return;
    copy_.reset();
    is_released_ = true;
}

}  // namespace unity
