// Runs ggml's own operations on our threads.
//
// ggml's threads meet at a barrier after every node, and spin there until the last one arrives. So
// we cut a node into slices, and have ggml compute each slice on one thread.
#pragma once

#include <ggml-cpp.h>
#include <ggml-cpu.h>

#include <memory>
#include <vector>

#include "compute/allocation.h"
#include "compute/cpu/thread_pool.h"

namespace unity {

class StockNodes {
  public:
    explicit StockNodes(ThreadPool& pool);

    // Computes one node. It and its sources must have their memory. The slices depend on the node
    // alone, so the result does not depend on the number of threads.
    void compute(ggml_tensor* node);

  private:
    // What ggml needs to compute one node on the calling thread.
    class Runner {
      public:
        Runner();
        void compute(ggml_tensor* node);

      private:
        Context context_;
        ggml_cgraph* graph_;
        std::unique_ptr<ggml_threadpool, void (*)(ggml_threadpool*)> no_workers_;
        std::vector<uint8_t> scratch_;
    };

    ThreadPool& pool_;
    std::vector<Runner> runners_;  // One for each thread.
};

}  // namespace unity
