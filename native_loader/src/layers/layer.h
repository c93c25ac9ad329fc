#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "compute/ops.h"

namespace unity {

// The arguments of a layer that is run by name. Their type and width have been checked.
struct Call {
    Seqs x;
    const Seqs* memory = nullptr;  // What attention looks at, if not `x`.
    const void* data = nullptr;    // The caller's own copy of the values of `x`.
    std::string output;            // Empty for the layer's result.
};

// A layer finds and checks its weights in its constructor, and is immutable from then on. Each
// kind has a typed `forward` for other layers to call, which only adds operations to a graph.
class Layer {
  public:
    enum class Input { features, tokens, samples };
    enum class Memory { none, optional, required };

    static constexpr int64_t any_dim = 0;

    virtual ~Layer() = default;
    virtual Seqs run(Ops& ops, const Call& call) const = 0;

    virtual Input input() const { return Input::features; }
    virtual Memory memory() const { return Memory::none; }
    virtual bool accepts(int64_t dim) const { return input_dim == any_dim || dim == input_dim; }
    virtual std::vector<std::string> extra_outputs() const { return {}; }
    // Returns the rank of the output, for an input that leaves out no leading axis.
    virtual int output_rank(const Call&) const { return 3; }

    int64_t input_dim = any_dim;
    int64_t output_dim = any_dim;
};

// A layer that maps each position on its own.
class Pointwise : public Layer {
  public:
    virtual Tensor* forward(Ops& ops, Tensor* x) const = 0;

    Seqs run(Ops& ops, const Call& call) const final {
        return call.x.with(forward(ops, call.x.values));
    }
};

class Attention : public Layer {
  public:
    virtual Tensor* forward(Ops& ops, const Seqs& x, const Seqs* memory) const = 0;
};

// A layer of a stack.
class Block : public Layer {
  public:
    virtual Seqs forward(Ops& ops, const Seqs& x, const Seqs* memory) const = 0;

    Seqs run(Ops& ops, const Call& call) const final { return forward(ops, call.x, call.memory); }
};

}  // namespace unity
