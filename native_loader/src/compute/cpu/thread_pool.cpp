#include "compute/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/system.h"

namespace unity {
namespace {

// A thread spins for this long before it sleeps. That is longer than one task of a batch's product,
// for which the other threads wait at the end of a loop, and far shorter than a time slice.
constexpr std::chrono::microseconds spin_time(400);
// After spinning for this long, a thread offers its core to any other that is waiting for one.
constexpr std::chrono::microseconds selfish_time(20);
constexpr int spins_between_clock_reads = 16;

// Where threads wait for a condition on atomic variables.
class WaitingRoom {
  public:
    template <class Condition>
    void wait_until(const Condition& is_met) {
        if (spin_until(is_met)) return;
        std::unique_lock lock(mutex_);
        while (true) {
            // Set before the test, so that whoever then meets the condition sees it.
            has_sleepers_ = true;
            if (is_met()) return;
            wakeup_.wait(lock);
        }
    }

    // Wakes the sleeping threads. Call it after meeting the condition. It makes no system call
    // unless a thread sleeps.
    void wake_all() {
        if (!has_sleepers_ || !has_sleepers_.exchange(false)) return;
        // A thread that is between its test and its sleep holds the mutex. Taking the mutex here
        // waits until that thread is asleep, so that it cannot miss the notification.
        std::unique_lock(mutex_).unlock();
        wakeup_.notify_all();
    }

  private:
    template <class Condition>
    static bool spin_until(const Condition& is_met) {
        if (is_met()) return true;
        const auto start = std::chrono::steady_clock::now();
        while (true) {
            for (int spin = 0; spin < spins_between_clock_reads; ++spin) {
                if (is_met()) return true;
                pause_core();
            }
            const auto waited = std::chrono::steady_clock::now() - start;
            if (waited > spin_time) return false;
            if (waited > selfish_time) std::this_thread::yield();
        }
    }

    std::mutex mutex_;
    std::condition_variable wakeup_;
    std::atomic<bool> has_sleepers_ = false;
};

}  // namespace

// The workers, and the loop that they share.
class ThreadPool::Crew {
  public:
    explicit Crew(int num_threads) : num_threads_(num_threads) {
        workers_.reserve(num_threads - 1);
        // If the system refuses a thread, fewer threads do the same work.
        try {
            for (int thread = 1; thread < num_threads && can_start_thread(); ++thread) {
                workers_.emplace_back([this, thread] { serve(thread); });
            }
        } catch (const std::system_error&) {
        } catch (const std::bad_alloc&) {
        }
    }

    ~Crew() {
        is_stopping_ = true;
        ++num_loops_;
        idle_workers_.wake_all();
        for (std::thread& worker : workers_) worker.join();
    }

    bool is_inherited() const { return forks_at_start_ != count_forks(); }

    void run(int64_t count, const Task& task) {
        task_ = &task;
        count_ = count;
        num_unfinished_ = count;
        num_untaken_ = count;
        ++num_loops_;
        idle_workers_.wake_all();
        take_pieces(0);
        waiting_caller_.wait_until([&] { return num_unfinished_ == 0; });
        if (has_failed_.exchange(false)) std::rethrow_exception(failure_);
    }

  private:
    void serve(int thread) {
        prepare_thread_for_exceptions();
        uint64_t seen = 0;
        while (!is_stopping_) {
            idle_workers_.wait_until([&] { return num_loops_ != seen; });
            seen = num_loops_;
            take_pieces(thread);
        }
    }

    // Each piece is a share of the tasks that are left. The first pieces are therefore long, and
    // the last are short, so that the threads finish together.
    void take_pieces(int thread) {
        int64_t untaken = num_untaken_;
        while (untaken > 0) {
            const int64_t size = std::max<int64_t>(1, untaken / (2 * num_threads_));
            if (!num_untaken_.compare_exchange_weak(untaken, untaken - size)) continue;
            // A late worker may have taken a piece of a newer loop than the one that woke it. So
            // the loop is read only now, when it cannot end without this piece.
            run_piece(count_ - untaken, size, thread);
            const int64_t num_left = num_unfinished_.fetch_sub(size) - size;
            if (num_left == 0) waiting_caller_.wake_all();
            untaken = num_untaken_;
        }
    }

    void run_piece(int64_t first, int64_t size, int thread) {
        try {
            for (int64_t number = first; number < first + size && !has_failed_; ++number) {
                (*task_)(number, thread);
            }
        } catch (...) {
            if (!has_failed_.exchange(true)) failure_ = std::current_exception();
        }
    }

    const int num_threads_;
    const uint64_t forks_at_start_ = count_forks();
    const Task* task_ = nullptr;
    int64_t count_ = 0;
    std::exception_ptr failure_;
    std::atomic<bool> has_failed_ = false;
    std::atomic<bool> is_stopping_ = false;
    std::atomic<uint64_t> num_loops_ = 0;
    // Written for every piece, so kept off the cache line that every task reads.
    alignas(64) std::atomic<int64_t> num_untaken_ = 0;
    std::atomic<int64_t> num_unfinished_ = 0;
    alignas(64) WaitingRoom idle_workers_;
    WaitingRoom waiting_caller_;
    std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(int num_threads) : num_threads_(num_threads) {}

ThreadPool::~ThreadPool() {
    abandon_inherited_crew();
}

void ThreadPool::run(int64_t count, const Task& task) {
    if (count == 1 || num_threads_ == 1) {
        for (int64_t number = 0; number < count; ++number) task(number, 0);
        return;
    }
    abandon_inherited_crew();
    if (!crew_) crew_ = std::make_unique<Crew>(num_threads_);
    crew_->run(count, task);
}

// A fork copies the crew but not its threads. Those cannot be joined, and may have held its locks,
// so the child leaks the crew instead of destroying it.
void ThreadPool::abandon_inherited_crew() {
    if (crew_ && crew_->is_inherited()) crew_.release();
}

}  // namespace unity
