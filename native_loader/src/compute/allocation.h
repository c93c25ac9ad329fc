// ggml reports a failure to allocate tensors' data, but aborts if it cannot allocate its own
// records. These functions throw `std::bad_alloc` first.
#pragma once

#include <ggml-cpp.h>

#include <cstddef>

namespace unity {

// Throws unless `size_bytes`, and a margin for small records, can be allocated now.
void require_memory(size_t size_bytes);

// A context with room for `size_bytes` of tensors' and graphs' records, and for no data.
ggml_context_ptr new_context(size_t size_bytes);

// Gives `tensor` memory of its own, which the result owns.
ggml_backend_buffer_ptr allocate(ggml_tensor* tensor);

}  // namespace unity
