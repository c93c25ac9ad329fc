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

    // So that a graph can be passed to ggml's functions.
    operator ggml_context*();

    // These copy their data.
    Tensor* input(ggml_type type, const void* data, int64_t ne0, int64_t ne1 = 1, int64_t ne2 = 1,
                  int64_t ne3 = 1);
    Tensor* indices(const std::vector<int32_t>& values);  // `[1, count]`, as is a range.
    Tensor* range(int32_t start, int64_t size);

    // Builds a tensor once for all the layers that ask for it by the same key.
    using Key = std::tuple<std::string, std::vector<int64_t>, std::vector<int32_t>>;
    Tensor* shared(Key key, const std::function<Tensor*()>& build);

    // Has `node` computed, before any that is scheduled later.
    void schedule(Tensor* node) { scheduled_.push_back(node); }

    // Schedules a node that stands for `x`, the input of the matrix `name`, which must outlive it.
    void mark_input_of(const std::string& name, Tensor* x);
    // Null unless `node` is such a mark.
    const std::string* matrix_marked_by(const Tensor* node) const;

    // The scheduled nodes and all that they need, in order.
    ggml_cgraph* build();
    // Call once the nodes have memory.
    void upload_inputs() const;

  private:
    std::vector<Context> blocks_;  // Of records for nodes.
    size_t num_blocks_in_use_ = 0;
    Context order_;  // Holds what `build` returns.
    std::vector<Tensor*> scheduled_;
    std::vector<std::pair<Tensor*, std::string>> inputs_;
    std::map<Key, Tensor*> shared_;
    std::unordered_map<const Tensor*, const std::string*> marks_;
};

}  // namespace unity
