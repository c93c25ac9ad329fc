#include "compute/graph.h"

#include <ggml-backend.h>

#include <numeric>

namespace unity {
namespace {

constexpr size_t nodes_per_block = 512;
// One expression may ask for the context and then make several nodes in it, so this many nodes of
// each block are kept spare.
constexpr size_t spare_nodes = 32;

bool is_nearly_full(ggml_context* block) {
    return ggml_used_mem(block) > (nodes_per_block - spare_nodes) * ggml_tensor_overhead();
}

}  // namespace

void Graph::clear() {
    num_blocks_in_use_ = 0;
    last_checked_ = nullptr;
    scheduled_.clear();
    inputs_.clear();
    shared_.clear();
    marks_.clear();
}

void Graph::check_new_nodes() {
    if (num_blocks_in_use_ == 0) return;
    last_checked_ = check_tensor_sizes(blocks_[num_blocks_in_use_ - 1].get(), last_checked_);
}

Graph::operator ggml_context*() {
    check_new_nodes();  // Before ggml makes a view of one, and asserts that it fits.
    if (num_blocks_in_use_ == 0 || is_nearly_full(blocks_[num_blocks_in_use_ - 1].get())) {
        if (num_blocks_in_use_ == blocks_.size()) {
            blocks_.push_back(new_context(nodes_per_block * ggml_tensor_overhead()));
        }
        ggml_reset(blocks_[num_blocks_in_use_++].get());
        last_checked_ = nullptr;
    }
    return blocks_[num_blocks_in_use_ - 1].get();
}

Tensor* Graph::input(ggml_type type, const void* data, int64_t ne0, int64_t ne1, int64_t ne2,
                     int64_t ne3) {
    Tensor* tensor = ggml_new_tensor_4d(*this, type, ne0, ne1, ne2, ne3);
    ggml_set_input(tensor);
    inputs_.emplace_back(tensor, std::string(static_cast<const char*>(data), ggml_nbytes(tensor)));
    return tensor;
}

Tensor* Graph::indices(const std::vector<int32_t>& values) {
    return input(GGML_TYPE_I32, values.data(), 1, values.size());
}

Tensor* Graph::range(int32_t start, int64_t size) {
    std::vector<int32_t> values(size);
    std::iota(values.begin(), values.end(), start);
    return indices(values);
}

Tensor* Graph::shared(Key key, const std::function<Tensor*()>& build) {
    Tensor*& tensor = shared_[std::move(key)];
    if (!tensor) tensor = build();
    return tensor;
}

void Graph::mark_input_of(const std::string& name, Tensor* x) {
    Tensor* mark = ggml_reshape_2d(*this, x, x->ne[0], ggml_nrows(x));
    marks_[mark] = &name;
    schedule(mark);
}

const std::string* Graph::matrix_marked_by(const Tensor* node) const {
    const auto found = marks_.find(node);
    return found == marks_.end() ? nullptr : found->second;
}

ggml_cgraph* Graph::build() {
    // An expression may have added nodes to a block after the next one was begun.
    for (size_t i = 0; i < num_blocks_in_use_; ++i) check_tensor_sizes(blocks_[i].get());
    // Weights and caches take places in the graph too, but there are never more of them than nodes.
    const size_t capacity = 2 * num_blocks_in_use_ * nodes_per_block;
    const size_t size_bytes = ggml_graph_overhead_custom(capacity, false);
    if (!order_ || ggml_get_mem_size(order_.get()) < size_bytes) order_ = new_context(size_bytes);
    ggml_reset(order_.get());
    ggml_cgraph* ordered = ggml_new_graph_custom(order_.get(), capacity, false);
    for (Tensor* node : scheduled_) ggml_build_forward_expand(ordered, node);
    return ordered;
}

void Graph::upload_inputs() const {
    for (const auto& [tensor, data] : inputs_) {
        const bool is_used = tensor->data != nullptr;
        if (is_used) ggml_backend_tensor_set(tensor, data.data(), 0, data.size());
    }
}

}  // namespace unity
