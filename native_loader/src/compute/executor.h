#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "compute/graph.h"
#include "file/part.h"

namespace unity {

class Ops;
class State;

// What an executor has done so far.
struct Usage : unity_usage {
    std::deque<std::string> fallbacks;  // The operations that a GPU left to the CPU.

    void note_fallback(const std::string& operation) {
        constexpr size_t max_listed = 16;
        const bool is_listed = std::count(fallbacks.begin(), fallbacks.end(), operation);
        if (!is_listed && fallbacks.size() < max_listed) fallbacks.push_back(operation);
    }
};

// An executor runs graphs, one at a time. It owns the threads and scratch memory for that.
class Executor {
  public:
    virtual ~Executor() = default;

    // Discards the last graph, and returns the operations that build a new one. `state` may be
    // null.
    virtual std::unique_ptr<Ops> begin(State* state = nullptr) = 0;
    // Computes the scheduled nodes.
    virtual void run(Graph& graph) = 0;
    // Returns a computed, contiguous tensor with its values where the CPU can read them.
    virtual Tensor* fetch(Tensor* output) = 0;

    // Returns the kind of memory in which its graphs and caches keep their values.
    virtual ggml_backend_buffer_type_t memory() const = 0;
    // Returns the name of the kernels that multiply by weights, for `unity_context_kernels`.
    virtual const char* kernels_name() const = 0;
    virtual int num_threads() const = 0;

    // Calls `task` with each number below `count`, on any of its threads.
    virtual void share(int64_t count, const std::function<void(int64_t)>& task) {
        for (int64_t number = 0; number < count; ++number) task(number);
    }
    Share sharing() {
        return [this](int64_t count, const auto& task) { share(count, task); };
    }

    // Calls `job` once for each of the given number of lanes, side by side. Each call gets an
    // executor of its own, with a share of the threads.
    virtual void run_lanes(int, const std::function<void(Executor&)>& job) { job(*this); }
    virtual int max_lanes() const { return 1; }

    // Makes the running graph throw, or the next one if none is running. Any thread may call this.
    void cancel() { is_cancelled_ = true; }
    bool is_cancelled() const { return is_cancelled_ || (owner_ && owner_->is_cancelled()); }
    void check_cancelled() {
        const Executor& root = owner_ ? *owner_ : *this;
        if (!is_cancelled() && (!root.keep_going || root.keep_going())) return;
        is_cancelled_ = false;
        throw Error(UNITY_CANCELLED, "cancelled");
    }

    // If set, this is asked at each check, and its no cancels the call.
    std::function<bool()> keep_going;
    // If set, this is called with the name of each weight matrix and the rows that it multiplies.
    std::function<void(const std::string&, const float*, int64_t num_rows, int64_t row_size)>
        observer;
    Usage usage{};

  protected:
    const Executor* owner_ = nullptr;  // For a lane, the executor that made it.

  private:
    std::atomic<bool> is_cancelled_ = false;
};

}  // namespace unity
