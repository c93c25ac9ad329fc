#include "kernels/kernels.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "error.h"

namespace unity {

#ifdef UNITY_X86_KERNELS
extern const Kernels avx2_kernels, avx512_kernels, avx512_vnni_kernels;
#endif

namespace {

// Best first.
std::vector<const Kernels*> supported_kernels() {
    std::vector<const Kernels*> found;
#ifdef UNITY_X86_KERNELS
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl");
    if (avx512 && __builtin_cpu_supports("avx512vnni")) found.push_back(&avx512_vnni_kernels);
    if (avx512) found.push_back(&avx512_kernels);
    if (avx2) found.push_back(&avx2_kernels);
#endif
    found.push_back(nullptr);
    return found;
}

}  // namespace

const Kernels* choose_kernels() {
    const char* wanted = std::getenv("UNITY_KERNELS");
    std::string names;
    for (const Kernels* kernels : supported_kernels()) {
        const std::string name = kernels ? kernels->name : "ggml";
        if (!wanted || !*wanted || name == wanted) return kernels;
        names += " " + name;
    }
    bad_input("UNITY_KERNELS is '", wanted, "', but this CPU runs only these:", names);
}

}  // namespace unity
