#pragma once

#include <string>
#include <vector>

#include "compute/weights.h"

namespace unity {

class Layer;

// The model that is being built, as its layers see it.
class LayerBuilder {
  public:
    virtual const ModelFile& file() const = 0;
    virtual Weights& weights() = 0;
    // Returns the layer `name`, which the first call constructs.
    virtual const Layer& build(const std::string& name) = 0;

  protected:
    ~LayerBuilder() = default;
};

// What a layer's constructor sees: its own config and weights, and the layers inside it.
class Scope {
  public:
    Scope(LayerBuilder& builder, std::string name) : builder_(builder), name_(std::move(name)) {}

    const std::string& name() const { return name_; }
    Scope at(const std::string& full_name) const { return {builder_, full_name}; }
    const ModelFile& file() const { return builder_.file(); }
    Weights& weights() const { return builder_.weights(); }

    // Returns a value of the layer's config, or null if it has none. A key may reach into an inner
    // layer, as "sdpa.kind" does.
    const Value* find(const std::string& key) const;
    bool has_layer(const std::string& child) const { return find(join(child, "kind")); }
    int64_t integer(const std::string& key, int64_t low = 0) const;
    int64_t size(const std::string& key) const { return integer(key, 1); }
    bool flag(const std::string& key) const { return integer(key) != 0; }
    bool flag(const std::string& key, bool absent) const { return find(key) ? flag(key) : absent; }
    float positive_real(const std::string& key) const;
    void require(bool condition, const std::string& problem) const;

    const Matrix* matrix(const std::string& key, const Shape& shape) const;
    std::vector<float> values(const std::string& key, const Shape& shape) const;
    Tensor* vector(const std::string& key, const Shape& shape) const;

    // Returns the inner layer `key`. Throws unless it is a T of these widths.
    template <class T>
    const T& child(const std::string& key, int64_t input_dim, int64_t output_dim) const {
        const auto* layer = dynamic_cast<const T*>(&checked_child(key, input_dim, output_dim));
        require(layer, key + " is the wrong kind of layer for its place");
        return *layer;
    }

  private:
    const Layer& checked_child(const std::string& key, int64_t input_dim, int64_t output_dim) const;

    LayerBuilder& builder_;
    std::string name_;
};

}  // namespace unity
