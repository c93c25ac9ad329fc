// ggml reports a failure to allocate tensors' data, but aborts if it cannot allocate its own
// records. These functions throw `std::bad_alloc` first.
#pragma once

#include <ggml-cpp.h>

#include <cstddef>
#include <memory>

namespace unity {

// Throws unless `size_bytes`, and a margin for small records, can be allocated now.
void require_memory(size_t size_bytes);

struct FreeContext {
    void operator()(ggml_context* context) const;
};
using Context = std::unique_ptr<ggml_context, FreeContext>;

// A context with room for `size_bytes` of tensors' and graphs' records, and for no data.
Context new_context(size_t size_bytes);

// Throws the error for a lack of this memory.
[[noreturn]] void fail_to_allocate(ggml_backend_buffer_type_t memory);

struct FreeBuffer {
    void operator()(ggml_backend_buffer_t buffer) const;
};
using Buffer = std::unique_ptr<ggml_backend_buffer, FreeBuffer>;

// Gives memory to the tensors in `context`, which must have some. The result owns it.
Buffer allocate(ggml_context* context, ggml_backend_buffer_type_t memory);

// Gives memory to every tensor of a graph that has none, until the allocator's next use. Makes an
// allocator if there is none. Returns false if memory runs out.
bool allocate_graph(ggml_gallocr_ptr& allocator, ggml_backend_buffer_type_t memory,
                    ggml_cgraph* nodes);

}  // namespace unity
