// Keeps one bad item of a call from spoiling the others.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/error.h"

namespace unity {

// Runs the work on a call's items, and records the errors that an item is to blame for. Every other
// error passes through.
class Failures {
  public:
    using Batch = std::vector<size_t>;  // The indices of some items.

    explicit Failures(std::vector<size_t> sizes_bytes)
        : sizes_bytes_(std::move(sizes_bytes)), errors_(sizes_bytes_.size()) {}

    const std::vector<std::optional<Error>>& errors() const { return errors_; }

    // Runs `work` for one item, unless that has failed already. Returns whether it succeeded.
    bool attempt(size_t index, const std::function<void()>& work);
    // Runs `work` on the batch. If an item may be why that fails, runs it on each half.
    void attempt_together(const Batch& batch, const std::function<void(const Batch&)>& work);

  private:
    std::vector<size_t> sizes_bytes_;
    std::vector<std::optional<Error>> errors_;
};

}  // namespace unity
