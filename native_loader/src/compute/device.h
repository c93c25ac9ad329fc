// The places where a model can run, and their names.
#pragma once

#include <ggml-backend.h>

#include <string>
#include <vector>

namespace unity {

struct Device {
    std::string name;  // "cpu", or a back end and an index, as in "cuda:0".
    std::string description;
    // Null for the CPU with our own operations, which keep the weights in forms of their own.
    ggml_backend_dev_t handle = nullptr;

    ggml_backend_buffer_type_t memory() const;

    struct Capacity {
        size_t free_bytes, total_bytes;
    };
    // Returns the free and the total memory. The environment variable UNITY_DEVICE_MEMORY limits
    // how much of a GPU's is reported as free.
    Capacity capacity() const;
};

// Returns the CPU as one of ggml's devices, without starting any GPU.
ggml_backend_dev_t ggml_cpu();

// Returns "cpu", and then the back ends that this build has, such as "cuda".
const std::vector<std::string>& built_back_ends();

// Returns the CPU, and then each GPU. The first call starts the GPUs' drivers.
const std::vector<Device>& all_devices();

// Returns the devices that a user's name may mean, best first. Only "auto" gives more than one. If
// there is none, throws a message that says why.
std::vector<Device> devices_named(const std::string& name);

// Returns the first of the `candidates` that has room for the weights. If none has, throws a
// message that says what would fit on the last.
Device first_with_room(const std::vector<Device>& candidates, size_t weight_bytes);

// Returns whether the GPUs were started before this process was forked. A GPU's driver does not
// survive a fork, so in the child its objects can be neither used nor freed.
bool are_gpus_lost_to_fork();
void check_gpus_are_usable();

// Keeps ggml from printing. Call it before anything else of ggml's.
void silence_ggml();

}  // namespace unity
