#pragma once

#include <memory>

#include "compute/device.h"
#include "compute/executor.h"

namespace unity {

// Returns an executor that runs whole graphs on one of ggml's back ends. `device` must have a
// handle.
std::unique_ptr<Executor> make_device_executor(const Device& device);

}  // namespace unity
