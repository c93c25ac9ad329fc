#pragma once

#include <memory>

#include "compute/executor.h"

namespace unity {

// Returns an executor with the fastest operations that this CPU runs, or with those that the
// environment variable UNITY_KERNELS names. If `num_threads` is 0, it uses every core.
std::unique_ptr<Executor> make_cpu_executor(int num_threads);

}  // namespace unity
