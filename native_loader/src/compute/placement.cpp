#include "compute/placement.h"

#include <iomanip>

#include "base/error.h"

namespace unity {
namespace {

// The rest of a device's free memory is left for caches and a graph's values.
constexpr double share_for_weights = 0.9;

std::string to_text(size_t size_bytes) {
    const bool is_large = size_bytes >= 1e9;
    return concat(std::fixed, std::setprecision(1), size_bytes / (is_large ? 1e9 : 1e6),
                  is_large ? " GB" : " MB");
}

size_t room_on(const Device& device) {
    return device.capacity().free_bytes * share_for_weights;
}

std::string remedy(const Weights& weights, size_t room_bytes) {
    for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q5_0, GGML_TYPE_Q4_0}) {
        const size_t size_bytes = weights.size_bytes(type);
        if (size_bytes > room_bytes) continue;
        return concat("In ", ggml_type_name(type), " they would fit, at ", to_text(size_bytes),
                      ": run `unity-ggml quantize ", ggml_type_name(type), "`, or use the cpu");
    }
    return concat("Even in q4_0 they would take ", to_text(weights.size_bytes(GGML_TYPE_Q4_0)),
                  "; use the cpu, or a smaller model");
}

}  // namespace

Device first_with_room(const std::vector<Device>& candidates, const Weights& weights) {
    const size_t size_bytes = weights.size_bytes();
    for (const Device& device : candidates) {
        if (!device.handle || size_bytes <= room_on(device)) return device;
    }
    const size_t room_bytes = room_on(candidates.back());
    throw Error(UNITY_ERROR_DEVICE,
                concat("the weights take ", to_text(size_bytes), ", but ", candidates.back().name,
                       " has room for ", to_text(room_bytes), ". ", remedy(weights, room_bytes)));
}

}  // namespace unity
