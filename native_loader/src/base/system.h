// Everything that depends on the operating system or the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// Compiles a function's loops for each vector width, and picks one when the library loads.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define UNITY_VECTORIZED \
    __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define UNITY_VECTORIZED
#endif

namespace unity {

#ifdef __wasm__
constexpr bool is_web_assembly = true;
#else
constexpr bool is_web_assembly = false;
#endif

// Where the bytes of a file are: in a buffer, behind a descriptor, or else at the path `name`.
struct FileOrigin {
    std::string name;  // Messages show it.
    const char* buffer = nullptr;
    int descriptor = -1;
    uint64_t offset_bytes = 0;
    uint64_t size_bytes = 0;  // Except for a buffer, 0 means all that follows the offset.

    bool is_whole_path() const { return !buffer && descriptor < 0 && !offset_bytes && !size_bytes; }
};

// Throws if this process has too few addresses for a model of this size.
void check_addressable(uint64_t model_bytes);

// A regular file, a stretch of one or a buffer, open for reading. Thread-safe.
class File {
  public:
    explicit File(const FileOrigin& origin);
    ~File();
    File(const File&) = delete;
    File& operator=(const File&) = delete;

    // Returns the size that it had when it was opened.
    uint64_t size() const { return size_; }
    // Returns false if the file ends before the last of these bytes.
    bool read(uint64_t offset, size_t size_bytes, char* target) const;
    // Returns whether its size or its time of modification has changed since it was opened.
    bool was_written() const;

  private:
    // Each system has its own version of these three.
    void open_handle(const FileOrigin& origin);
    void close_handle();
    bool read_handle(uint64_t offset, size_t size_bytes, char* target) const;

    const char* const buffer_;  // If it is set, there is no handle.
    const uint64_t start_;
    uint64_t size_;
    intptr_t handle_ = -1;
    uint64_t whole_size_ = 0;
    [[maybe_unused]] uint64_t modified_ns_ = 0;  // Windows keeps writers out instead.
};

// Huge pages suit memory that is large and used all over, and small ones that of which little is.
enum class PageSize { small, huge };

// Memory that the system provides only as it is touched. It is aligned to a cache line at least.
class PageBuffer {
  public:
    explicit PageBuffer(size_t size_bytes, PageSize page_size = PageSize::huge);
    ~PageBuffer();
    PageBuffer(const PageBuffer&) = delete;
    PageBuffer& operator=(const PageBuffer&) = delete;

    void* data() const { return data_; }

  private:
    void* data_;
    [[maybe_unused]] size_t size_;  // Windows frees without it.
};

// This is only a hint.
void prefer_page_size(PageSize page_size, void* data, size_t size_bytes);

// Whether both the CPU and the system support these.
struct CpuFeatures {
    bool avx2, avx_vnni, avx512, avx512_vnni;
    bool carryless_multiply, wide_carryless_multiply;  // Of 128 bits, and of 256.
    bool neon_dotprod, neon_i8mm, crc32;
};
CpuFeatures cpu_features();

// Limited by the process's affinity, and by the CPU quota of its control group and of each group
// above that. `formats/cores.py` has the same rule.
int available_cores();

// In WebAssembly, a thread needs a worker that already waits. One that is made now would start only
// when the caller has returned to JavaScript, so joining it could take forever.
bool can_start_thread();

// Tells the core that this thread is spinning.
void pause_core();

// A number that is larger in the child of a fork than in its parent.
uint64_t count_forks();

// The C++ runtime allocates a record at a thread's first exception, and aborts if it cannot. That
// exception may well be `std::bad_alloc`, so this has the record allocated early.
void prepare_thread_for_exceptions();

}  // namespace unity
