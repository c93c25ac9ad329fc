#include <algorithm>

#include "api/result.h"
#include "tasks/forward.h"

using namespace unity;

struct unity_state {
    std::atomic<bool> in_use = false;
    State state;
    // Caches belong to one way of calling one layer. The model is held so that no other layer can
    // come to have this address.
    std::shared_ptr<const LoadedModel> loaded;
    const Layer* layer = nullptr;
    size_t num_inputs = 0;
    std::string kernels;  // They choose how the caches are laid out.
};

namespace {

State* bind_state(unity_state* handle, const unity_context& context, const Layer& layer,
                  size_t num_inputs) {
    if (!handle) return nullptr;
    if (handle->state.num_steps() == 0) {
        handle->state = State();
        handle->loaded = context.loaded;
        handle->layer = &layer;
        handle->num_inputs = num_inputs;
        handle->kernels = context.executor->kernels_name();
    } else if (handle->kernels != context.executor->kernels_name()) {
        bad_input("the state was started on other kernels, ", handle->kernels);
    } else if (handle->layer != &layer || handle->num_inputs != num_inputs) {
        bad_input("the state was started with another layer or other inputs; use one for each");
    }
    return &handle->state;
}

}  // namespace

unity_status unity_context_new(const unity_model* model, int32_t num_threads,
                               unity_context** context) {
    return guarded([&] {
        *required(context, "context") = nullptr;
        *context = new unity_context(required(model, "model")->loaded, num_threads);
    });
}

void unity_context_free(unity_context* context) {
    delete context;
}

int32_t unity_context_num_threads(const unity_context* context) {
    return context ? context->executor->num_threads() : 0;
}

const char* unity_context_kernels(const unity_context* context) {
    return context ? context->executor->kernels_name() : "ggml";
}

void unity_context_observe(unity_context* context, unity_observer observe, void* user) {
    if (!context) return;
    context->executor->observer = nullptr;
    if (!observe) return;
    context->executor->observer = [=](const std::string& name, const float* inputs,
                                      int64_t num_rows, int64_t row_size) {
        observe(user, name.c_str(), inputs, num_rows, row_size);
    };
}

unity_status unity_state_new(unity_state** state) {
    return guarded([&] {
        required(state, "state");
        *state = new unity_state;
    });
}

void unity_state_free(unity_state* state) {
    delete state;
}

unity_status unity_state_reorder(unity_state* state, const int32_t* order, size_t size) {
    return guarded([&] {
        required(order, "order");
        const Claim claim(state, "state");
        state->state.reorder({order, order + size});
    });
}

unity_status unity_forward(unity_context* context, const char* name, const unity_array* inputs,
                           size_t num_inputs, unity_state* state, const char* output_name,
                           unity_result** result) {
    return with_result(context, result, [&](unity_result& made, const LoadedModel& loaded) {
        required(inputs, "inputs");
        std::optional<Claim> claim;
        if (state) claim.emplace(state, "state");
        const Layer& layer = loaded.model.layer(required(name, "name"));
        const ForwardResult& found = made.keep(within(name, [&] {
            return forward(layer, *context->executor, {inputs, inputs + num_inputs},
                           bind_state(state, *context, layer, num_inputs),
                           output_name ? output_name : "");
        }));
        unity_array output{UNITY_FLOAT32,
                           static_cast<int32_t>(found.shape.size()),
                           {},
                           found.values.data(),
                           found.lens.empty() ? nullptr : found.lens.data()};
        std::copy(found.shape.begin(), found.shape.end(), output.shape);
        made.add(output);
    });
}
