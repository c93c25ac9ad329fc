#include "compute/device.h"

#include <ggml-cpu.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "base/system.h"

namespace unity {
namespace {

struct BackEnd {
    const char* name;
    const char* name_in_ggml;
    const char* build_option;
    const char* needs;
    bool is_built;
};

// If two back ends can drive the same GPU, the one that comes first here is better.
constexpr BackEnd back_ends[] = {
    {"cuda", "CUDA", "UNITY_CUDA", "the CUDA toolkit", UNITY_HAS_CUDA},
    {"metal", "MTL", "UNITY_METAL", "macOS", UNITY_HAS_METAL},
    {"vulkan", "Vulkan", "UNITY_VULKAN", "the Vulkan SDK", UNITY_HAS_VULKAN},
};

constexpr uint64_t not_started = UINT64_MAX;
std::atomic<uint64_t> forks_when_gpus_started = not_started;

template <class... Parts>
[[noreturn]] void no_device(const Parts&... parts) {
    throw Error(UNITY_ERROR_DEVICE, concat(parts...));
}

std::optional<size_t> parse_count(const std::string& text) {
    size_t count;
    const char* end = text.data() + text.size();
    const auto [parsed_to, error] = std::from_chars(text.data(), end, count);
    if (error != std::errc() || parsed_to != end) return std::nullopt;
    return count;
}

// With UNITY_KERNELS=device, the CPU runs the code that is written for GPUs, which tests it.
Device cpu() {
    const char* kernels = std::getenv("UNITY_KERNELS");
    const bool acts_as_gpu = kernels && kernels == std::string("device");
    return {"cpu", "", acts_as_gpu ? ggml_cpu() : nullptr};
}

std::vector<Device> find_devices() {
    silence_ggml();
    std::vector<Device> found = {{"cpu", ggml_backend_dev_description(ggml_cpu())}};
    for (const BackEnd& back_end : back_ends) {
        if (!back_end.is_built) continue;
        forks_when_gpus_started = count_forks();
        const ggml_backend_reg_t driver = ggml_backend_reg_by_name(back_end.name_in_ggml);
        for (size_t i = 0; driver && i < ggml_backend_reg_dev_count(driver); ++i) {
            const ggml_backend_dev_t gpu = ggml_backend_reg_dev_get(driver, i);
            found.push_back(
                {concat(back_end.name, ":", i), ggml_backend_dev_description(gpu), gpu});
        }
    }
    return found;
}

// Returns the GPUs with memory of their own, then those that share the CPU's, and then the CPU.
std::vector<Device> best_first() {
    std::vector<Device> devices(all_devices().begin() + 1, all_devices().end());
    std::stable_partition(devices.begin(), devices.end(), [](const Device& gpu) {
        return ggml_backend_dev_type(gpu.handle) == GGML_BACKEND_DEVICE_TYPE_GPU;
    });
    devices.push_back(cpu());
    return devices;
}

Device find_gpu(const BackEnd& back_end, size_t index) {
    if (!back_end.is_built) {
        no_device("this build of unity-ggml cannot use ", back_end.name, ". With ", back_end.needs,
                  ", build it again: `pip install . -C cmake.define.", back_end.build_option,
                  "=ON`, or give CMake -D", back_end.build_option, "=ON");
    }
    check_gpus_are_usable();
    const std::string name = concat(back_end.name, ":", index);
    std::string others;
    for (const Device& device : all_devices()) {
        if (device.name == name) return device;
        others += (others.empty() ? "" : ", ") + device.name;
    }
    no_device("there is no device ", name, ", only ", others,
              index == 0 ? "; check that the GPU's driver is installed" : "");
}

// This much is kept free for caches, a graph's values and the back end's scratch memory.
constexpr size_t reserve_bytes = 1'000'000'000;
constexpr size_t megabyte = 1'000'000;

size_t room_on(const Device& device) {
    const size_t free_bytes = device.capacity().free_bytes;
    return free_bytes - std::min(reserve_bytes, free_bytes / 2);
}

}  // namespace

ggml_backend_buffer_type_t Device::memory() const {
    return handle ? ggml_backend_dev_buffer_type(handle) : ggml_backend_cpu_buffer_type();
}

Device::Capacity Device::capacity() const {
    if (handle) check_gpus_are_usable();
    Capacity found{};
    ggml_backend_dev_memory(handle ? handle : ggml_cpu(), &found.free_bytes, &found.total_bytes);
    const char* limit = std::getenv("UNITY_DEVICE_MEMORY");
    if (!handle || !limit || !*limit) return found;
    const std::optional<size_t> limit_bytes = parse_count(limit);
    if (!limit_bytes) bad_input("UNITY_DEVICE_MEMORY must be a number of bytes, not '", limit, "'");
    found.free_bytes = std::min(found.free_bytes, *limit_bytes);
    return found;
}

ggml_backend_dev_t ggml_cpu() {
    return ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
}

const std::vector<std::string>& built_back_ends() {
    static const std::vector<std::string> names = [] {
        std::vector<std::string> built = {"cpu"};
        for (const BackEnd& back_end : back_ends) {
            if (back_end.is_built) built.push_back(back_end.name);
        }
        return built;
    }();
    return names;
}

const std::vector<Device>& all_devices() {
    static const std::vector<Device> devices = find_devices();
    return devices;
}

std::vector<Device> devices_named(const std::string& name) {
    if (name == "cpu" || (name == "auto" && are_gpus_lost_to_fork())) return {cpu()};
    if (name == "auto") return best_first();
    const size_t colon = name.find(':');
    const std::optional<size_t> index =
        colon == std::string::npos ? 0 : parse_count(name.substr(colon + 1));
    for (const BackEnd& back_end : back_ends) {
        if (index && name.substr(0, colon) == back_end.name) return {find_gpu(back_end, *index)};
    }
    bad_input(
        "the device must be cpu, auto, cuda, vulkan or metal, or a GPU by its number, as in "
        "cuda:1; not '",
        name, "'");
}

Device first_with_room(const std::vector<Device>& candidates, size_t weight_bytes) {
    for (const Device& device : candidates) {
        if (!device.handle || weight_bytes <= room_on(device)) return device;
    }
    const size_t needed_mb = (weight_bytes + megabyte - 1) / megabyte;
    const size_t room_mb = room_on(candidates.back()) / megabyte;
    std::string message =
        concat("the weights take ", needed_mb, " MB, but ", candidates.back().name,
               " has room for ", room_mb, " MB. Use the cpu");
    if (room_mb > 0) {
        message += concat(
            ", or make a file that fits from the unquantized one, as with "
            "`unity-ggml quantize auto --max-size ",
            room_mb, "MB`");
    }
    throw Error(UNITY_ERROR_DEVICE, message);
}

bool are_gpus_lost_to_fork() {
    return forks_when_gpus_started != not_started && forks_when_gpus_started != count_forks();
}

void check_gpus_are_usable() {
    if (!are_gpus_lost_to_fork()) return;
    no_device(
        "a GPU cannot be used after a fork of the process that started it; load models only "
        "after the fork, or use multiprocessing's 'spawn' method");
}

void silence_ggml() {
    static std::once_flag once;
    std::call_once(once, ggml_log_set, [](ggml_log_level, const char*, void*) {}, nullptr);
}

}  // namespace unity
