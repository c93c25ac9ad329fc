#include "compute/allocation.h"

#include <cstdlib>
#include <new>

namespace unity {
namespace {

constexpr size_t margin_bytes = 1 << 20;

}  // namespace

void require_memory(size_t size_bytes) {
    // Volatile, or the compiler would leave out an allocation that nothing uses.
    void* volatile trial = std::malloc(size_bytes + margin_bytes);
    if (!trial) throw std::bad_alloc();
    std::free(trial);
}

ggml_context_ptr new_context(size_t size_bytes) {
    require_memory(size_bytes);
    return ggml_context_ptr(ggml_init({size_bytes, nullptr, true}));
}

ggml_backend_buffer_ptr allocate(ggml_tensor* tensor) {
    ggml_backend_buffer_ptr buffer(
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), ggml_nbytes(tensor)));
    if (!buffer) throw std::bad_alloc();
    ggml_backend_tensor_alloc(buffer.get(), tensor, ggml_backend_buffer_get_base(buffer.get()));
    return buffer;
}

}  // namespace unity
