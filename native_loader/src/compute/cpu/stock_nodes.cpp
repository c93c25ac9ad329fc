#include "compute/cpu/stock_nodes.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

namespace unity {
namespace {

// Enough work for a slice to be worth handing to another thread.
constexpr int64_t min_slice_elements = 1 << 14;
constexpr int64_t weight_rows_per_slice = 64;

// How to cut a node into slices.
struct Cut {
    int axis;      // The axis of the result to cut along.
    int64_t step;  // The extent of a slice along it.
    // For each of the first two sources, its matching axis, or none if every slice reads it whole.
    std::array<std::optional<int>, 2> source_axes;
};

bool is_view(ggml_op op) {
    return op == GGML_OP_NONE || op == GGML_OP_RESHAPE || op == GGML_OP_VIEW ||
           op == GGML_OP_PERMUTE || op == GGML_OP_TRANSPOSE;
}

// Returns whether the node is a softmax with ALiBi. Its slope depends on a head's index, which a
// slice does not know.
bool has_slopes(const ggml_tensor& node) {
    float max_bias;
    std::memcpy(&max_bias, &node.op_params[1], sizeof(max_bias));
    return node.op == GGML_OP_SOFT_MAX && max_bias != 0;
}

bool keeps_rows_apart(ggml_op op) {
    return op == GGML_OP_ADD || op == GGML_OP_MUL || op == GGML_OP_SCALE || op == GGML_OP_UNARY ||
           op == GGML_OP_NORM || op == GGML_OP_SOFT_MAX || op == GGML_OP_CONT || op == GGML_OP_CPY;
}

// ggml needs contiguous slices, and a tensor has those only along its outermost axis.
std::optional<Cut> cut_outermost_axis(const ggml_tensor& node) {
    const int axis = ggml_n_dims(&node) - 1;
    if (axis == 0 || node.src[2]) return std::nullopt;
    const int64_t elements_per_index = ggml_nelements(&node) / node.ne[axis];
    Cut cut{axis, std::max<int64_t>(1, min_slice_elements / elements_per_index), {}};
    const bool may_reshape = node.op == GGML_OP_CONT || node.op == GGML_OP_CPY;
    for (int i = 0; i < 2 && node.src[i]; ++i) {
        const ggml_tensor* source = node.src[i];
        const bool matches = ggml_n_dims(source) == axis + 1 && source->ne[axis] == node.ne[axis];
        const bool is_broadcast = ggml_n_dims(source) <= axis && !may_reshape;
        if (!matches && !is_broadcast) return std::nullopt;
        if (matches) cut.source_axes[i] = axis;
    }
    return cut;
}

std::optional<Cut> choose_cut(const ggml_tensor& node) {
    if (has_slopes(node)) return std::nullopt;
    if (node.op != GGML_OP_MUL_MAT) {
        return keeps_rows_apart(node.op) ? cut_outermost_axis(node) : std::nullopt;
    }
    // Each row of a single matrix gives one value in every row of the result.
    if (ggml_is_matrix(node.src[0])) return Cut{0, weight_rows_per_slice, {1, std::nullopt}};
    return cut_outermost_axis(node);
}

ggml_tensor slice_of(const ggml_tensor& whole, int axis, int64_t first, int64_t extent) {
    ggml_tensor slice = whole;
    slice.ne[axis] = extent;
    slice.data = static_cast<char*>(whole.data) + first * whole.nb[axis];
    return slice;
}

}  // namespace

StockNodes::Runner::Runner()
    : context_(new_context(ggml_graph_overhead_custom(1, false))),
      graph_(ggml_new_graph_custom(context_.get(), 1, false)),
      no_workers_(nullptr, ggml_threadpool_free) {
    ggml_threadpool_params params = ggml_threadpool_params_default(1);
    require_memory(0);
    no_workers_.reset(ggml_threadpool_new(&params));
}

void StockNodes::Runner::compute(ggml_tensor* node) {
    ggml_graph_clear(graph_);
    ggml_graph_add_node(graph_, node);
    ggml_cplan plan = ggml_graph_plan(graph_, 1, no_workers_.get());
    if (scratch_.size() < plan.work_size) scratch_.resize(plan.work_size);
    plan.work_data = scratch_.data();
    ggml_graph_compute(graph_, &plan);
}

StockNodes::StockNodes(ThreadPool& pool) : pool_(pool), runners_(pool.num_threads()) {}

void StockNodes::compute(ggml_tensor* node) {
    if (is_view(node->op)) return;
    const std::optional<Cut> cut = choose_cut(*node);
    if (!cut) return runners_[0].compute(node);

    const int64_t whole_extent = node->ne[cut->axis];
    pool_.run((whole_extent + cut->step - 1) / cut->step, [&](int64_t number, int thread) {
        const int64_t first = number * cut->step;
        const int64_t extent = std::min(cut->step, whole_extent - first);
        ggml_tensor result = slice_of(*node, cut->axis, first, extent);
        ggml_tensor sources[2];
        for (int i = 0; i < 2; ++i) {
            if (!cut->source_axes[i]) continue;
            sources[i] = slice_of(*node->src[i], *cut->source_axes[i], first, extent);
            result.src[i] = &sources[i];
        }
        runners_[thread].compute(&result);
    });
}

}  // namespace unity
