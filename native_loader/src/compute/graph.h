#pragma once

#include <ggml-cpp.h>

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "compute/allocation.h"
#include "compute/tensor.h"

namespace unity {

// The nodes of one computation, and its inputs. It grows as needed, and keeps its memory for the
// next computation.
class Graph {
  public:
    // Forgets every node.
    void clear();

    // Returns a context with room for more nodes, so that a graph can be passed to ggml's
    // functions.
    operator ggml_context*();

    // These three add an input to the graph, and keep a copy of its data.
    Tensor* input(ggml_type type, const void* data, int64_t ne0, int64_t ne1 = 1, int64_t ne2 = 1,
                  int64_t ne3 = 1);
    Tensor* indices(const std::vector<int32_t>& values);  // This and `range` give `[1, count]`.
    Tensor* range(int32_t start, int64_t size);

    // Returns the tensor that has this key, and calls `build` only for the first layer that asks.
    using Key = std::tuple<std::string, std::vector<int64_t>, std::vector<int32_t>>;
    Tensor* shared(Key key, const std::function<Tensor*()>& build);

    // Asks for `node` to be computed, before any node that is scheduled later.
    void schedule(Tensor* node) { scheduled_.push_back(node); }

    // Schedules a node that marks `x` as the input of the matrix `name`, for an observer to see.
    // `name` must outlive the node.
    void mark_input_of(const std::string& name, Tensor* x);
    // Returns the name of the matrix whose input `node` marks, or null if it is no such mark.
    const std::string* matrix_marked_by(const Tensor* node) const;

    // Returns the scheduled nodes and all the nodes that they need, in the order to compute them.
    ggml_cgraph* build();
    // Copies the inputs' data into their tensors. Call it once the nodes have memory.
    void upload_inputs() const;

  private:
    void check_new_nodes();

    const Tensor* last_checked_ = nullptr;  // In the newest block.
    std::vector<Context> blocks_;           // These hold the nodes' records.
    size_t num_blocks_in_use_ = 0;
    Context order_;  // This holds the graph that `build` returns.
    std::vector<Tensor*> scheduled_;
    std::vector<std::pair<Tensor*, std::string>> inputs_;
    std::map<Key, Tensor*> shared_;
    std::unordered_map<const Tensor*, const std::string*> marks_;
};

}  // namespace unity
