// The places where a model can run, and their names.
#pragma once

#include <ggml-backend.h>

#include <string>
#include <vector>

namespace unity {

struct Device {
    std::string name;  // "cpu", or a back end and an index, as in "cuda:0".
    std::string description;
    // Null for the CPU with our own operations, which read weights from the mapped file.
    ggml_backend_dev_t handle = nullptr;

    ggml_backend_buffer_type_t memory() const;

    struct Capacity {
        size_t free_bytes, total_bytes;
    };
    // What is free is no more than the environment's UNITY_DEVICE_MEMORY.
    Capacity capacity() const;
};

// The CPU as one of ggml's back ends. Asking for it starts no GPU.
ggml_backend_dev_t ggml_cpu();

// "cpu", and the back ends that this build has, such as "cuda".
const std::vector<std::string>& built_back_ends();

// The CPU, and then each GPU. The first call starts the GPUs' drivers.
const std::vector<Device>& all_devices();

// The devices that a user's name may mean, best first. Only "auto" has more than one.
// Throws a message that says why there is none.
std::vector<Device> devices_named(const std::string& name);

// A GPU's driver does not survive a fork. In the child, its objects can be neither used nor freed.
bool are_gpus_lost_to_fork();
void check_gpus_are_usable();

// Keeps ggml from printing. Call it before anything else of ggml's.
void silence_ggml();

}  // namespace unity
