#include "compute/cpu/kernels.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/system.h"

namespace unity {

#ifdef UNITY_X86_KERNELS
extern const Kernels avx2_kernels, avx512_kernels, avx512_vnni_kernels;
#endif

namespace {

// Best first.
std::vector<const Kernels*> supported_kernels() {
    std::vector<const Kernels*> found;
#ifdef UNITY_X86_KERNELS
    static const CpuFeatures cpu = cpu_features();
    if (cpu.avx512_vnni) found.push_back(&avx512_vnni_kernels);
    if (cpu.avx512) found.push_back(&avx512_kernels);
    if (cpu.avx2) found.push_back(&avx2_kernels);
#endif
    return found;
}

std::string wanted_name() {
    const char* name = std::getenv("UNITY_KERNELS");
    return name ? name : "";
}

}  // namespace

const Kernels* choose_kernels() {
    const std::string wanted = wanted_name();
    std::string names;
    for (const Kernels* kernels : supported_kernels()) {
        if (wanted.empty() || wanted == kernels->name) return kernels;
        names += concat(kernels->name, " ");
    }
    if (wanted.empty() || wanted == "portable" || wanted == "ggml") return nullptr;
    bad_input("UNITY_KERNELS is '", wanted, "', but this CPU runs only these: ", names,
              "portable ggml");
}

bool wants_stock_operations() {
    return wanted_name() == "ggml";
}

}  // namespace unity
