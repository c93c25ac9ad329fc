#include "compute/cache.h"

#include <algorithm>
#include <utility>

#include "base/system.h"
#include "compute/device.h"

namespace unity {
namespace {

// Copies `source` over the first rows of `target`, without leaving the device. ggml copies only
// between tensors of one shape, so `start` describes those rows as such a tensor.
void copy_rows(const Tensor* source, const Tensor* target) {
    Tensor start = *source;
    start.buffer = target->buffer;
    start.data = target->data;
    ggml_backend_tensor_copy(source, &start);
}

}  // namespace

void RowBlocks::reserve(ggml_type element, int64_t width, int64_t num_rows, PageArena& arena) {
    type = element;
    dim = width;
    key_bytes = ggml_row_size(type, dim);
    while (int64_t(blocks_.size()) * rows_per_block < num_rows) {
        blocks_.push_back(arena.allocate(rows_per_block * row_bytes()));
    }
}

KeyValueCache::KeyValueCache(const KeyValueCache& other) {
    if (!other.keys) return;
    if (!ggml_backend_buffer_is_host(other.buffer_.get())) check_gpus_are_usable();
    reserve(other.keys->ne[0], other.capacity(), ggml_backend_buffer_get_type(other.buffer_.get()));
    copy_rows(other.keys, keys);
    copy_rows(other.values, values);
}

void KeyValueCache::reserve(int64_t width, int64_t num_rows, ggml_backend_buffer_type_t memory) {
    if (capacity() >= num_rows) return;
    Context context = new_context(2 * ggml_tensor_overhead());
    Tensor* new_keys =
        ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, width, std::max(num_rows, 2 * capacity()));
    Tensor* new_values = ggml_dup_tensor(context.get(), new_keys);
    Buffer buffer = allocate(context.get(), memory);
    if (ggml_backend_buffer_is_host(buffer.get())) {
        prefer_page_size(PageSize::huge, ggml_backend_buffer_get_base(buffer.get()),
                         ggml_backend_buffer_get_size(buffer.get()));
    }
    if (keys) {
        copy_rows(keys, new_keys);
        copy_rows(values, new_values);
    }
    keys = new_keys;
    values = new_values;
    context_ = std::move(context);
    buffer_ = std::move(buffer);
}

}  // namespace unity
