#include "kernels/kernels.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "error.h"
#include "system.h"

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
