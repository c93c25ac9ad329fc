#pragma once

#include <deque>
#include <functional>

#include "compute/ops.h"

namespace unity {

// A node that our own code computes. The node's `extra` points to it.
struct Loop {
    using Task = std::function<void(Tensor* result, int64_t number)>;

    int64_t count;
    int64_t work;  // Roughly, the multiply-adds of all the tasks together.
    Task task;
};

// The work of reading a value, changing it and writing it.
constexpr int64_t work_per_value = 4;

inline int64_t divide_up(int64_t size, int64_t step) {
    return (size + step - 1) / step;
}

// The operations that plain C++ does better than ggml's nodes, on any CPU.
class PortableOps : public Ops {
  public:
    using Ops::Ops;

    // This reads only the wanted rows from the file.
    Tensor* look_up(const Matrix& table, Tensor* indices) override;
    Tensor* overlap_add(Tensor* windows, int64_t stride, int64_t trim, Tensor* bias) override;
    Tensor* attend_alibi(const AlibiInputs& inputs) override;
    std::vector<Scores> best_tokens(const Matrix& weight, Tensor* bias, Tensor* hidden,
                                    const std::vector<Query>& queries, bool exact) override;

  protected:
    // Returns an f32 node of the shape `ne`. To compute it, the executor calls the loop's task with
    // each number below the loop's count.
    Tensor* for_each(Loop loop, std::vector<int64_t> ne, std::vector<Tensor*> sources);

  private:
    std::deque<Loop> loops_;
};

}  // namespace unity
