#include "compute/allocation.h"

#include <cstdlib>
#include <new>

#include "base/error.h"
#include "compute/device.h"

namespace unity {
namespace {

constexpr size_t margin_bytes = 1 << 20;
constexpr std::align_val_t record_alignment{64};
// More than the records that ggml's allocator keeps for a node and its sources.
constexpr size_t plan_bytes_per_node = 1024;

}  // namespace

void require_memory(size_t size_bytes) {
    // Volatile, or the compiler would leave out an allocation that nothing uses.
    void* volatile trial = std::malloc(size_bytes + margin_bytes);
    if (!trial) throw std::bad_alloc();
    std::free(trial);
}

const ggml_tensor* check_tensor_sizes(const ggml_context* context, const ggml_tensor* last) {
    if constexpr (sizeof(size_t) >= sizeof(int64_t)) return last;
    // Half of what a pointer's difference holds, so that padding and doubling do not wrap either.
    constexpr double max_tensor_bytes = 1 << 30;
    while (const ggml_tensor* next =
               last ? ggml_get_next_tensor(context, const_cast<ggml_tensor*>(last))
                    : ggml_get_first_tensor(context)) {
        double size_bytes = double(ggml_type_size(next->type)) / ggml_blck_size(next->type);
        for (const int64_t extent : next->ne) size_bytes *= extent;
        if (size_bytes > max_tensor_bytes && !next->view_src) throw std::bad_alloc();
        last = next;
    }
    return last;
}

void FreeContext::operator()(ggml_context* context) const {
    void* records = ggml_get_mem_buffer(context);
    ggml_free(context);
    ::operator delete(records, record_alignment);
}

Context new_context(size_t size_bytes) {
    require_memory(size_bytes);
    // Another thread may take the memory after the trial. So we allocate it ourselves, with an
    // operator that throws, and hand it to ggml.
    return Context(ggml_init({size_bytes, ::operator new(size_bytes, record_alignment), true}));
}

void fail_to_allocate(ggml_backend_buffer_type_t memory) {
    if (ggml_backend_buft_is_host(memory)) throw std::bad_alloc();
    throw Error(UNITY_ERROR_DEVICE,
                "the GPU is out of memory; use a smaller batch or beam, or a smaller type");
}

void FreeBuffer::operator()(ggml_backend_buffer_t buffer) const {
    const bool is_lost = are_gpus_lost_to_fork() && !ggml_backend_buffer_is_host(buffer);
    if (!is_lost) ggml_backend_buffer_free(buffer);
}

Buffer allocate(ggml_context* context, ggml_backend_buffer_type_t memory) {
    check_tensor_sizes(context);
    require_memory(0);
    Buffer buffer(ggml_backend_alloc_ctx_tensors_from_buft(context, memory));
    if (!buffer) fail_to_allocate(memory);
    return buffer;
}

bool allocate_graph(ggml_gallocr_ptr& allocator, ggml_backend_buffer_type_t memory,
                    ggml_cgraph* nodes) {
    require_memory(ggml_graph_n_nodes(nodes) * plan_bytes_per_node);
    if (!allocator) allocator.reset(ggml_gallocr_new(memory));
    // Reserving afresh matters: the allocator would reuse its plan for any graph of these sizes.
    const bool has_memory = ggml_gallocr_reserve(allocator.get(), nodes) &&
                            ggml_gallocr_alloc_graph(allocator.get(), nodes);
    if (!has_memory) allocator.reset();  // It keeps a plan for the buffer that it failed to get.
    return has_memory;
}

}  // namespace unity
