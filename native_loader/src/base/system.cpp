// With these, a 32-bit program can read a model from an archive of any size and any date.
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#ifndef _TIME_BITS
#define _TIME_BITS 64
#endif

#include "base/system.h"

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif
#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__EMSCRIPTEN__)
#include <emscripten.h>
#endif

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <exception>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"

#ifdef __EMSCRIPTEN__
// A module without threads has no `PThread`.
EM_JS(int, count_idle_workers, (),
      { return typeof PThread == "object" ? PThread.unusedWorkers.length : 0; })
#endif

namespace unity {
namespace {

#ifdef __linux__
// The whole cores that a control group may use, or 0 if it has no quota. Version 2 has one file and
// version 1 has two. With no quota, they hold "max" and -1.
int64_t quota_cores(const std::filesystem::path& group) {
    int64_t quota = 0, period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
        std::ifstream(group / "cpu.cfs_quota_us") >> quota;
        std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? std::max<int64_t>(1, quota / period) : 0;
}

// The folders of the process's groups and of those above them. In a container, only some exist.
std::vector<std::filesystem::path> control_groups() {
    std::vector<std::filesystem::path> groups;
    std::ifstream memberships("/proc/self/cgroup");
    std::string number, controllers, name;
    while (std::getline(memberships, number, ':') && std::getline(memberships, controllers, ':') &&
           std::getline(memberships, name)) {
        const bool is_version_2 = controllers.empty();
        if (!is_version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
        groups.emplace_back(is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
        for (const auto& part : std::filesystem::path(name).relative_path()) {
            groups.push_back(groups.back() / part);
        }
    }
    return groups;
}
#endif

}  // namespace

void check_addressable(uint64_t model_bytes) {
    if (model_bytes <= PTRDIFF_MAX) return;
    throw Error(UNITY_ERROR_SYSTEM,
                concat("the model has ", model_bytes / 1'000'000, " MB, which is too large for a ",
                       8 * sizeof(void*), "-bit process; the limit is ", PTRDIFF_MAX / 1'000'000,
                       " MB, so use a smaller type or model"));
}

File::File(const FileOrigin& origin)
    : buffer_(origin.buffer), start_(origin.offset_bytes), size_(origin.size_bytes) {
    if (buffer_) {
        check_addressable(size_);
        const uint64_t room = UINTPTR_MAX - reinterpret_cast<uintptr_t>(buffer_);
        if (start_ > room || size_ > room - start_) {
            bad_input("no buffer has an offset of ", start_, " and a size of ", size_);
        }
        return;
    }
    open_handle(origin);
    try {
        if (start_ > whole_size_ || size_ > whole_size_ - start_) {
            bad_input("the file has ", whole_size_, " bytes, which is too few for an offset of ",
                      start_, " and a size of ", size_);
        }
        if (!size_) size_ = whole_size_ - start_;
        check_addressable(size_);
    } catch (...) {
        close_handle();
        throw;
    }
}

File::~File() {
    if (!buffer_) close_handle();
}

bool File::read(uint64_t offset, size_t size_bytes, char* target) const {
    if (offset > size_ || size_bytes > size_ - offset) return false;
    if (!buffer_) return read_handle(start_ + offset, size_bytes, target);
    if (size_bytes) std::memcpy(target, buffer_ + start_ + offset, size_bytes);
    return true;
}

#ifdef _WIN32

void File::open_handle(const FileOrigin& origin) {
    HANDLE file = INVALID_HANDLE_VALUE;
    if (origin.descriptor < 0) {
        file = CreateFileW(std::filesystem::u8path(origin.name).c_str(), GENERIC_READ,
                           FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                           FILE_ATTRIBUTE_NORMAL, nullptr);
    } else {
        const HANDLE process = GetCurrentProcess();
        const auto given = reinterpret_cast<HANDLE>(_get_osfhandle(origin.descriptor));
        if (!DuplicateHandle(process, given, process, &file, 0, FALSE, DUPLICATE_SAME_ACCESS)) {
            file = INVALID_HANDLE_VALUE;
        }
    }
    LARGE_INTEGER size{};
    if (file == INVALID_HANDLE_VALUE || !GetFileSizeEx(file, &size)) {
        const DWORD error = GetLastError();
        if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
        throw Error(UNITY_ERROR_SYSTEM, std::system_category().message(error));
    }
    handle_ = reinterpret_cast<intptr_t>(file);
    whole_size_ = size.QuadPart;
}

void File::close_handle() {
    CloseHandle(reinterpret_cast<HANDLE>(handle_));
}

bool File::read_handle(uint64_t offset, size_t size_bytes, char* target) const {
    for (size_t done = 0; done < size_bytes;) {
        OVERLAPPED place{};
        place.Offset = static_cast<DWORD>(offset + done);
        place.OffsetHigh = static_cast<DWORD>((offset + done) >> 32);
        const auto wanted = static_cast<DWORD>(std::min<size_t>(size_bytes - done, 1 << 30));
        DWORD count = 0;
        if (!ReadFile(reinterpret_cast<HANDLE>(handle_), target + done, wanted, &count, &place)) {
            const DWORD error = GetLastError();
            if (error == ERROR_HANDLE_EOF) return false;
            throw Error(UNITY_ERROR_SYSTEM, std::system_category().message(error));
        }
        if (count == 0) return false;
        done += count;
    }
    return true;
}

bool File::was_written() const {
    return false;
}

PageBuffer::PageBuffer(size_t size_bytes, PageSize)
    : data_(VirtualAlloc(nullptr, size_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)),
      size_(size_bytes) {
    if (!data_) throw std::bad_alloc();
}

PageBuffer::~PageBuffer() {
    VirtualFree(data_, 0, MEM_RELEASE);
}

#else

namespace {

uint64_t modified_ns(const struct stat& status) {
#ifdef __APPLE__
    const timespec time = status.st_mtimespec;
#else
    const timespec time = status.st_mtim;
#endif
    return uint64_t(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

void File::open_handle(const FileOrigin& origin) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    handle_ = origin.descriptor < 0 ? open(origin.name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                                    : fcntl(origin.descriptor, F_DUPFD_CLOEXEC, 0);
    struct stat status{};
    int error = handle_ < 0 || fstat(handle_, &status) != 0 ? errno : 0;
    if (!error && !S_ISREG(status.st_mode)) error = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    if (error) {
        if (handle_ >= 0) close(handle_);
        throw Error(UNITY_ERROR_SYSTEM, std::generic_category().message(error));
    }
    whole_size_ = status.st_size;
    modified_ns_ = modified_ns(status);
}

void File::close_handle() {
    close(handle_);
}

bool File::read_handle(uint64_t offset, size_t size_bytes, char* target) const {
    for (size_t done = 0; done < size_bytes;) {
        const ssize_t count = pread(handle_, target + done, size_bytes - done, offset + done);
        if (count == 0) return false;
        if (count > 0) {
            done += count;
        } else if (errno != EINTR) {
            throw Error(UNITY_ERROR_SYSTEM, std::generic_category().message(errno));
        }
    }
    return true;
}

bool File::was_written() const {
    if (buffer_) return false;
    struct stat status{};
    return fstat(handle_, &status) != 0 || uint64_t(status.st_size) != whole_size_ ||
           modified_ns(status) != modified_ns_;
}

#ifdef __EMSCRIPTEN__

// Emscripten's `mmap` would round to 64 KiB, and touch it all.
constexpr std::align_val_t cache_line{64};

PageBuffer::PageBuffer(size_t size_bytes, PageSize)
    : data_(::operator new(size_bytes, cache_line)), size_(size_bytes) {}

PageBuffer::~PageBuffer() {
    ::operator delete(data_, cache_line);
}

#else

PageBuffer::PageBuffer(size_t size_bytes, PageSize page_size)
    : data_(mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      size_(size_bytes) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
    prefer_page_size(page_size, data_, size_);
}

PageBuffer::~PageBuffer() {
    munmap(data_, size_);
}

#endif
#endif

void prefer_page_size([[maybe_unused]] PageSize page_size, [[maybe_unused]] void* data,
                      [[maybe_unused]] size_t size_bytes) {
#ifdef MADV_HUGEPAGE
    constexpr uintptr_t huge_page_bytes = 2 << 20;
    const auto address = reinterpret_cast<uintptr_t>(data);
    const uintptr_t start = (address + huge_page_bytes - 1) / huge_page_bytes * huge_page_bytes;
    const uintptr_t end = (address + size_bytes) / huge_page_bytes * huge_page_bytes;
    const int advice = page_size == PageSize::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE;
    if (start < end) madvise(reinterpret_cast<void*>(start), end - start, advice);
#endif
}

CpuFeatures cpu_features() {
    CpuFeatures found{};
#ifdef __x86_64__
    const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d)) return found;
    found.carryless_multiply = has(c, bit_PCLMUL);
    if (!has(c, bit_OSXSAVE | bit_FMA | bit_F16C) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) {
        return found;
    }
    asm("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));  // The registers that the system saves.
    found.avx2 = has(saved, 0x06) && has(b, bit_AVX2);
    found.wide_carryless_multiply =
        found.avx2 && found.carryless_multiply && has(c, bit_VPCLMULQDQ);
    found.avx512 = found.avx2 && has(saved, 0xe0) &&
                   has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    found.avx512_vnni = found.avx512 && has(c, bit_AVX512VNNI);
    constexpr unsigned avx_vnni = 1 << 4;  // Older compilers do not define it.
    const bool has_second_leaf = a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d);
    found.avx_vnni = found.avx2 && has_second_leaf && has(a, avx_vnni);
#elif defined(__aarch64__) && defined(__linux__)
    // HWCAP_CRC32, HWCAP_ASIMDDP and HWCAP2_I8MM, which older C libraries do not define.
    constexpr unsigned long crc32 = 1 << 7, dotprod = 1 << 20, i8mm = 1 << 13;
    found.crc32 = getauxval(AT_HWCAP) & crc32;
    found.neon_dotprod = getauxval(AT_HWCAP) & dotprod;
    found.neon_i8mm = found.neon_dotprod && getauxval(AT_HWCAP2) & i8mm;
#elif defined(__aarch64__) && defined(__APPLE__)
    const auto has = [](const char* name) {
        int value = 0;
        size_t size = sizeof(value);
        return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value;
    };
    found.crc32 = has("hw.optional.armv8_crc32");
    found.neon_dotprod = has("hw.optional.arm.FEAT_DotProd");
    found.neon_i8mm = found.neon_dotprod && has("hw.optional.arm.FEAT_I8MM");
#endif
    return found;
}

int available_cores() {
    int cores = std::max(1u, std::thread::hardware_concurrency());
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) cores = CPU_COUNT(&allowed);
    for (const std::filesystem::path& group : control_groups()) {
        if (const int64_t quota = quota_cores(group)) cores = std::min<int64_t>(cores, quota);
    }
#endif
    return cores;
}

bool can_start_thread() {
#ifdef __EMSCRIPTEN__
    return count_idle_workers() > 0;
#else
    return true;
#endif
}

void pause_core() {
#if defined(_WIN32)
    YieldProcessor();
#elif defined(__x86_64__)
    asm volatile("pause");
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

uint64_t count_forks() {
    static std::atomic<uint64_t> num_forks = 0;
#ifndef _WIN32
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { ++num_forks; });
#endif
    return num_forks;
}

void prepare_thread_for_exceptions() {
    [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
}

}  // namespace unity
