// Everything that depends on the operating system or the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// Compiles a function's loops for each vector width, and picks one when the library loads.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define UNITY_VECTORIZED \
    __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define UNITY_VECTORIZED
#endif

namespace unity {

class MappedFile {
  public:
    explicit MappedFile(const std::string& path);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    std::string_view bytes() const { return {data_, size_}; }

    // Lets the system drop some pages of any mapped file from the process. They are read again if
    // touched.
    static void release(std::string_view range);

  private:
    char* data_ = nullptr;
    size_t size_ = 0;
};

// Page-aligned memory, in huge pages where the system has them.
class PageBuffer {
  public:
    explicit PageBuffer(size_t size_bytes);
    ~PageBuffer();
    PageBuffer(const PageBuffer&) = delete;
    PageBuffer& operator=(const PageBuffer&) = delete;

    void* data() const { return data_; }

  private:
    void* data_;
    [[maybe_unused]] size_t size_;  // Windows frees without it.
};

// A hint, for memory that is large and read all over.
void prefer_huge_pages(void* data, size_t size_bytes);

// Whether both the CPU and the system support these.
struct CpuFeatures {
    bool avx2, avx512, avx512_vnni;
    bool neon_dotprod, neon_i8mm;
};
CpuFeatures cpu_features();

// Limited by the process's affinity, and by the CPU quota of its control group and of each group
// above that. `formats/cores.py` has the same rule.
int available_cores();

// Tells the core that this thread is spinning.
void pause_core();

// A number that is larger in the child of a fork than in its parent.
uint64_t count_forks();

// The C++ runtime allocates a record at a thread's first exception, and aborts if it cannot. That
// exception may well be `std::bad_alloc`, so this has the record allocated early.
void prepare_thread_for_exceptions();

}  // namespace unity
