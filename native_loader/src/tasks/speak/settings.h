#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "file/model_file.h"

namespace unity {

// Names, each with a number. A file stores a line of `name=number` for each.
struct Table {
    std::optional<int32_t> find(std::string_view name) const;

    std::vector<std::pair<std::string_view, int32_t>> entries;
};

// The options of a whole part of a model, which say how its layers are used.
class Settings {
  public:
    Settings(const ModelFile& file, std::string part)
        : options_(file.layer_options), part_(std::move(part)) {}

    bool has(const std::string& key) const { return options_.find(join(part_, key)); }

    // These throw if the option is missing, or of another type.
    bool flag(const std::string& key) const { return get<bool>(key); }
    int32_t integer(const std::string& key, int64_t end = INT32_MAX) const;
    const std::string& text(const std::string& key) const { return get<std::string>(key); }

    // Returns a table whose numbers are less than `end`. It is empty if the option is missing.
    Table table(const std::string& key, int64_t end = INT32_MAX) const;

  private:
    template <class T>
    const T& get(const std::string& key) const {
        const T* value = options_.get<T>(join(part_, key));
        if (!value) bad_file(join(part_, key), " is missing, or of the wrong type");
        return *value;
    }

    const Config& options_;
    std::string part_;
};

}  // namespace unity
