// What the C API's handles point to, and the guard that keeps exceptions inside the library.
#pragma once

#include <memory>
#include <new>
#include <string>
#include <vector>

#include "graph.h"
#include "model.h"
#include "unity.h"

struct unity_model {
    std::shared_ptr<const unity::Model> model;
};

struct unity_context {
    std::shared_ptr<const unity::Model> model;
    unity::Executor executor;
    std::vector<int32_t> output_lens;
};

namespace unity {

unity_status set_last_error(unity_status status, const char* message) noexcept;

template <class Body>
unity_status guarded(const Body& body) noexcept {
    try {
        body();
        return UNITY_OK;
    } catch (const Error& error) {
        return set_last_error(error.status, error.what());
    } catch (const std::bad_alloc&) {
        return set_last_error(UNITY_ERROR_SYSTEM, "out of memory");
    } catch (const std::exception& error) {
        return set_last_error(UNITY_ERROR_SYSTEM, error.what());
    }
}

// Puts `where` before the message of an error that `body` throws.
template <class Body>
auto within(const std::string& where, const Body& body) {
    try {
        return body();
    } catch (const Error& error) {
        throw Error(error.status, concat(where, ": ", error.what()));
    }
}

template <class T>
T* required(T* pointer, const char* name) {
    if (!pointer) bad_input("`", name, "` must not be NULL");
    return pointer;
}

}  // namespace unity
