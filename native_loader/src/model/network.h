#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "compute/weights.h"
#include "file/model_file.h"
#include "layers/layer.h"

namespace unity {

// A file's layers, bound to its weights. Immutable once constructed.
class Network final : private LayerBuilder {
  public:
    struct Entry {
        std::string name;
        std::string kind;
    };

    // Checks the whole file, and puts the weights on the first of the `candidates` that has room.
    Network(const FileOrigin& origin, const std::vector<Device>& candidates, const Share& share);

    void preload(const Share& share) const { weights_.preload(share); }

    const ModelFile& file() const override { return file_; }
    const Device& device() const { return device_; }
    const std::vector<Entry>& entries() const { return entries_; }

    // Returns the layer `name`. If there is none, throws a message that says what the file has.
    const Layer& layer(const std::string& name) const;

    // Returns the layer `name`, or null if there is none or it is not a T.
    template <class T>
    const T* find(const std::string& name) const {
        const auto found = layers_.find(name);
        return found == layers_.end() ? nullptr : dynamic_cast<const T*>(found->second.get());
    }

    // Returns the layer `name`. If there is none, throws a message that the model cannot do `job`.
    template <class T>
    const T& needed(const char* name, const char* job) const {
        const T* layer = find<T>(name);
        if (!layer && is_language_model()) {
            bad_input("this is a language model, and cannot ", job, "; use `generate`");
        }
        if (!layer) bad_input("this file cannot ", job, ": it has no complete ", name);
        return *layer;
    }

    bool is_language_model() const {
        return file_.protocol.get_or<std::string>("role") == "language_model";
    }
    // Returns whether the layer is in a part that the file holds without saying how to run it.
    bool is_carried(std::string name) const;

  private:
    Weights& weights() override { return weights_; }
    const Layer& build(const std::string& name) override;
    void add(const std::string& name, const std::string& kind, std::unique_ptr<Layer> layer);

    ModelFile file_;
    Weights weights_;
    Device device_;
    std::unordered_map<std::string, std::unique_ptr<Layer>> layers_;
    std::vector<Entry> entries_;
};

}  // namespace unity
