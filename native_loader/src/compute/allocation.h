// ggml reports a failure to allocate tensors' data, but aborts if it cannot allocate its own
// records. These functions throw `std::bad_alloc` first.
#pragma once

#include <ggml-cpp.h>

#include <cstddef>
#include <memory>

namespace unity {

// Throws unless `size_bytes`, and a margin for small records, can be allocated now.
void require_memory(size_t size_bytes);

// ggml counts a tensor's bytes in a `size_t`, which wraps around if that has 32 bits. Throws if a
// tensor of `context` is too large for that. Checks those that follow `last`, or all if it is null,
// and returns the last one.
const ggml_tensor* check_tensor_sizes(const ggml_context* context,
                                      const ggml_tensor* last = nullptr);

struct FreeContext {
    void operator()(ggml_context* context) const;
};
using Context = std::unique_ptr<ggml_context, FreeContext>;

// Returns a context with room for `size_bytes` of tensors' and graphs' records, but for no data.
Context new_context(size_t size_bytes);

// Throws the error that says that this kind of memory has run out.
[[noreturn]] void fail_to_allocate(ggml_backend_buffer_type_t memory);

struct FreeBuffer {
    void operator()(ggml_backend_buffer_t buffer) const;
};
using Buffer = std::unique_ptr<ggml_backend_buffer, FreeBuffer>;

// Allocates the data of the tensors in `context`, and returns the buffer that owns it. There must
// be at least one tensor.
Buffer allocate(ggml_context* context, ggml_backend_buffer_type_t memory);

// Allocates memory for every tensor of a graph that has none. It lasts until the allocator's next
// use. Makes an allocator if there is none. Returns false if memory runs out.
bool allocate_graph(ggml_gallocr_ptr& allocator, ggml_backend_buffer_type_t memory,
                    ggml_cgraph* nodes);

}  // namespace unity
