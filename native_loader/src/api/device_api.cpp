#include "api/handles.h"

using namespace unity;

const char* unity_back_end(size_t index) {
    const char* name = nullptr;
    guarded([&] {
        if (index < built_back_ends().size()) name = built_back_ends()[index].c_str();
    });
    return name;
}

unity_status unity_device_get(size_t index, unity_device* device) {
    return guarded([&] {
        *required(device, "device") = {};
        if (index >= all_devices().size()) return;
        const Device& found = all_devices()[index];
        const auto [free_bytes, total_bytes] = found.capacity();
        *device = {found.name.c_str(), found.description.c_str(), free_bytes, total_bytes};
    });
}

unity_status unity_device_check(const char* name) {
    return guarded([&] { devices_named(required(name, "name")); });
}

const char* unity_model_device(const unity_model* model) {
    return model ? model->loaded->model.device().name.c_str() : nullptr;
}

unity_usage unity_context_usage(const unity_context* context) {
    return context ? context->executor->usage : unity_usage{};
}

const char* unity_context_fallback(const unity_context* context, size_t index) {
    if (!context || index >= context->executor->usage.fallbacks.size()) return nullptr;
    return context->executor->usage.fallbacks[index].c_str();
}
