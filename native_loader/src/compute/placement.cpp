#include "compute/placement.h"

#include <algorithm>

#include "base/error.h"

namespace unity {
namespace {

// This much is kept free for caches, a graph's values and the back end's scratch memory.
constexpr size_t reserve_bytes = 1'000'000'000;
constexpr size_t megabyte = 1'000'000;

size_t room_on(const Device& device) {
    const size_t free_bytes = device.capacity().free_bytes;
    return free_bytes - std::min(reserve_bytes, free_bytes / 2);
}

}  // namespace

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

}  // namespace unity
