#include "compute/cpu/kernels.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/system.h"

namespace unity {

// The build defines UNITY_WITH_... for those that it compiles.
extern const Kernels avx2_kernels, avx_vnni_kernels, avx512_kernels, avx512_vnni_kernels;
extern const Kernels neon_dotprod_kernels, neon_i8mm_kernels;
extern const Kernels wasm_simd_kernels, wasm_relaxed_kernels;

namespace {

// Returns the kernels that this CPU can run, best first.
std::vector<const Kernels*> supported_kernels() {
    std::vector<const Kernels*> found;
    [[maybe_unused]] static const CpuFeatures cpu = cpu_features();
#ifdef UNITY_WITH_AVX512_VNNI
    if (cpu.avx512_vnni) found.push_back(&avx512_vnni_kernels);
#endif
#ifdef UNITY_WITH_AVX_VNNI
    if (cpu.avx_vnni) found.push_back(&avx_vnni_kernels);
#endif
#ifdef UNITY_WITH_AVX512
    if (cpu.avx512) found.push_back(&avx512_kernels);
#endif
#ifdef UNITY_WITH_AVX2
    if (cpu.avx2) found.push_back(&avx2_kernels);
#endif
#ifdef UNITY_WITH_NEON_I8MM
    if (cpu.neon_i8mm) found.push_back(&neon_i8mm_kernels);
#endif
#ifdef UNITY_WITH_NEON_DOTPROD
    if (cpu.neon_dotprod) found.push_back(&neon_dotprod_kernels);
#endif
    // A WebAssembly module has one of these. It would not have loaded if it could not run them.
#ifdef UNITY_WITH_WASM_RELAXED
    found.push_back(&wasm_relaxed_kernels);
#endif
#ifdef UNITY_WITH_WASM_SIMD
    found.push_back(&wasm_simd_kernels);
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
    if (wanted.empty() || wanted == "portable" || wanted == "device" || wanted == "ggml")
        return nullptr;
    bad_input("UNITY_KERNELS is '", wanted, "', but this CPU runs only these: ", names,
              "portable device ggml");
}

bool wants_stock_operations() {
    return wanted_name() == "ggml";
}

}  // namespace unity
