#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "file/model_file.h"
#include "layers/layer.h"
#include "weights.h"

namespace unity {

// A file's layers, bound to its weights. Immutable once constructed.
class Model {
  public:
    struct Entry {
        std::string name;
        std::string kind;
    };

    explicit Model(const std::string& path);

    const ModelFile& file() const { return file_; }
    const std::vector<Entry>& entries() const { return entries_; }

    // Throws a message that says what the file has instead.
    const Layer& layer(const std::string& name) const;

    template <class T>
    const T* find(const std::string& name) const {
        const auto found = layers_.find(name);
        return found == layers_.end() ? nullptr : dynamic_cast<const T*>(found->second.get());
    }

    // Enough graph nodes to run every layer once.
    size_t max_nodes() const { return 256 + 24 * layers_.size(); }

  private:
    friend class Scope;

    const Layer& build(const std::string& name);
    void add(const std::string& name, const std::string& kind, std::unique_ptr<Layer> layer);
    bool is_carried(std::string name) const;

    ModelFile file_;
    Weights weights_;
    std::unordered_map<std::string, std::unique_ptr<Layer>> layers_;
    std::vector<Entry> entries_;
};

}  // namespace unity
