// What the kernels use in place of the standard library.
//
// The kernels are compiled once for each instruction set. Everything that they include must
// therefore have internal linkage, and call no template of the standard library. Otherwise the
// linker could give one variant the instructions of another.
#pragma once

#include <cstdint>
#include <cstring>

namespace unity {
namespace {

template <class T>
inline T load(const void* p) {
    T value;
    std::memcpy(&value, p, sizeof(T));
    return value;
}

template <class T>
inline void store(void* p, T value) {
    std::memcpy(p, &value, sizeof(T));
}

inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

inline int64_t round_up(int64_t size, int64_t step) {
    return (size + step - 1) / step * step;
}

}  // namespace
}  // namespace unity
