#pragma once

#include <string>
#include <vector>

#include "compute/ops.h"
#include "layers/scope.h"

namespace unity {

// The arguments of a layer that is run by name. Their type and width have been checked.
struct Call {
    Seqs x;
    const Seqs* memory = nullptr;  // What attention looks at, if not `x`.
    const void* data = nullptr;    // The caller's own copy of the values of `x`.
    std::string output;            // Empty for the layer's result.
};

// A layer finds and checks its weights and its inner layers where it declares them, and is
// immutable from then on. Each kind has a typed `forward` for other layers to call, which only adds
// operations to a graph.
class Layer {
  public:
    enum class Input { features, tokens, samples };
    enum class Memory { none, optional, required };

    static constexpr int64_t any_dim = 0;

    // The keys name its widths in its config. A null key stands for any width.
    Layer(const Scope& scope, const char* input_key, const char* output_key)
        : input_dim(input_key ? scope.size(input_key) : any_dim),
          output_dim(output_key ? scope.size(output_key) : any_dim),
          scope_(scope) {}
    explicit Layer(const Scope& scope, const char* key = nullptr) : Layer(scope, key, key) {}
    virtual ~Layer() = default;

    virtual Seqs run(Ops& ops, const Call& call) const = 0;

    virtual Input input() const { return Input::features; }
    virtual Memory memory() const { return Memory::none; }
    virtual bool accepts(int64_t dim) const { return input_dim == any_dim || dim == input_dim; }
    virtual std::vector<std::string> extra_outputs() const { return {}; }
    // Returns the rank of the output, for an input that leaves out no leading axis.
    virtual int output_rank(const Call&) const { return 3; }

    int64_t input_dim;
    int64_t output_dim;

  protected:
    // Returns the inner layer `key`. By default, it takes and gives the width that this one gives.
    template <class T>
    const T& child(const std::string& key, std::optional<int64_t> from = {},
                   std::optional<int64_t> to = {}) const {
        const int64_t dim = from.value_or(output_dim);
        return scope_.child<T>(key, dim, to.value_or(dim));
    }

    template <class T>
    const T* optional(const std::string& key, std::optional<int64_t> dim = {}) const {
        return scope_.has_layer(key) ? &child<T>(key, dim) : nullptr;
    }

    // Returns the inner layers `key.0`, `key.1` and so on.
    template <class T>
    std::vector<const T*> list(const std::string& key) const {
        std::vector<const T*> layers;
        while (const T* next = optional<T>(concat(key, ".", layers.size()))) layers.push_back(next);
        return layers;
    }

    const Scope scope_;  // Only for use while the layer is constructed.
};

inline void check_num_positions(int64_t count, int64_t limit) {
    if (count <= limit) return;
    bad_input("the sequence has ", count, " positions, but the model has at most ", limit);
}

// A layer that maps each position on its own.
class Pointwise : public Layer {
  public:
    using Layer::Layer;

    virtual Tensor* forward(Ops& ops, Tensor* x) const = 0;

    Seqs run(Ops& ops, const Call& call) const final {
        return call.x.with(forward(ops, call.x.values));
    }
};

class Attention : public Layer {
  public:
    explicit Attention(const Scope& scope) : Layer(scope, "model_dim") {}

    virtual Tensor* forward(Ops& ops, const Seqs& x, const Seqs* memory) const = 0;

    Seqs run(Ops& ops, const Call& call) const override {
        return call.x.with(forward(ops, call.x, call.memory));
    }

  protected:
    int64_t num_heads_ = scope_.size("num_heads");
};

// A layer of a stack.
class Block : public Layer {
  public:
    explicit Block(const Scope& scope) : Layer(scope, "model_dim") {}

    virtual Seqs forward(Ops& ops, const Seqs& x, const Seqs* memory) const = 0;

    Seqs run(Ops& ops, const Call& call) const final { return forward(ops, call.x, call.memory); }
};

}  // namespace unity
