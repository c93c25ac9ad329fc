#include "compute/cache.h"

#include <algorithm>
#include <utility>

#include "compute/allocation.h"

namespace unity {

KeyValueCache::KeyValueCache(const KeyValueCache& other) {
    if (!other.keys) return;
    reserve(other.keys->ne[0], other.capacity());
    copy_rows(other.keys, other.values);
}

void KeyValueCache::reserve(int64_t width, int64_t num_rows) {
    if (capacity() >= num_rows) return;
    ggml_context_ptr context = new_context(2 * ggml_tensor_overhead());
    Tensor* new_keys =
        ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, width, std::max(num_rows, 2 * capacity()));
    Tensor* new_values = ggml_dup_tensor(context.get(), new_keys);
    ggml_backend_buffer_ptr buffer(
        ggml_backend_alloc_ctx_tensors_from_buft(context.get(), ggml_backend_cpu_buffer_type()));
    if (!buffer) throw std::bad_alloc();
    const Tensor* old_keys = std::exchange(keys, new_keys);
    const Tensor* old_values = std::exchange(values, new_values);
    if (old_keys) copy_rows(old_keys, old_values);
    context_ = std::move(context);
    buffer_ = std::move(buffer);
}

void KeyValueCache::copy_rows(const Tensor* old_keys, const Tensor* old_values) {
    ggml_backend_tensor_set(keys, old_keys->data, 0, ggml_nbytes(old_keys));
    ggml_backend_tensor_set(values, old_values->data, 0, ggml_nbytes(old_values));
}

}  // namespace unity
