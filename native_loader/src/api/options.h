// Reads and writes a caller's structure of options, which may be older and smaller than ours.
#pragma once

#include <cstring>

#include "api/handles.h"

namespace unity {

// These fill in the model's defaults. `model` may be null.
void set_defaults(const LoadedModel* model, unity_options& options);
void set_defaults(const LoadedModel* model, unity_embed_options& options);
void set_defaults(const LoadedModel* model, unity_generate_options& options);
inline void set_defaults(const LoadedModel*, unity_load_options&) {}

// These fill in the defaults that depend on other options.
void settle(const LoadedModel* model, unity_options& options);
template <class Options>
void settle(const LoadedModel*, Options&) {}

// Copies the fields that a structure of `size` bytes has, except for the size itself. A structure
// must never end in padding, or a field that is added later could be copied from there. Where
// pointers have 32 bits, the options for loading do, so their next field must have 64.
template <class Options>
void copy_fields(const Options* from, Options* to, size_t size) {
    constexpr size_t start = sizeof(size_t);
    if (size > sizeof(Options)) {
        bad_input("struct_size is ", size, ", but this release's options have ", sizeof(Options),
                  " bytes; initialize them, or upgrade the library");
    }
    if (size <= start || size % alignof(Options) != 0) {
        bad_input("struct_size is ", size, ", which no options have; initialize them");
    }
    std::memcpy(reinterpret_cast<char*>(to) + start, reinterpret_cast<const char*>(from) + start,
                size - start);
}

// Returns the options that the caller gave, if any, and the model's defaults for the rest.
template <class Options>
Options completed(const Options* given, const LoadedModel* model) {
    Options options{};
    options.struct_size = sizeof(Options);
    set_defaults(model, options);
    if (given) copy_fields(given, &options, given->struct_size);
    settle(model, options);
    return options;
}

}  // namespace unity
