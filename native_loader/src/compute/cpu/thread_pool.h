#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace unity {

// Shares loops between the calling thread and some workers. It serves one caller at a time.
//
// The caller waits only for pieces that a worker has taken, never for a worker to arrive, so a
// loop loses little when other programs keep a worker off its core. A thread that has nothing to do
// spins briefly and then sleeps. After a fork, the child starts workers of its own.
class ThreadPool {
  public:
    // `thread` is below `num_threads()`, and is 0 for the caller.
    using Task = std::function<void(int64_t number, int thread)>;

    // `num_threads` includes the caller. The workers start with the first loop that can use them.
    explicit ThreadPool(int num_threads);
    ~ThreadPool();

    int num_threads() const { return num_threads_; }

    // Calls `task` for each number below `count`. If tasks throw, this throws the first exception,
    // once no task is running.
    void run(int64_t count, const Task& task);

  private:
    class Crew;

    void abandon_inherited_crew();

    int num_threads_;
    std::unique_ptr<Crew> crew_;
};

}  // namespace unity
