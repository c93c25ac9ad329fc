#pragma once

#include <memory>

#include "compute/executor.h"

namespace unity {

// With the fastest operations that the CPU runs, or those that the environment's UNITY_KERNELS
// names. With `num_threads` 0, it uses every core.
std::unique_ptr<Executor> make_cpu_executor(int num_threads);

}  // namespace unity
