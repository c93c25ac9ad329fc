#include "system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <thread>

#include "error.h"

namespace unity {

MappedFile::MappedFile(const std::string& path) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status{};
    int error = descriptor < 0 || fstat(descriptor, &status) != 0 ? errno : 0;
    if (!error && !S_ISREG(status.st_mode)) error = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    if (!error && status.st_size > 0) {
        void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data == MAP_FAILED) {
            error = errno;
        } else {
            data_ = static_cast<char*>(data);
            size_ = status.st_size;
        }
    }
    if (descriptor >= 0) close(descriptor);
    if (error) throw Error(UNITY_ERROR_SYSTEM, std::generic_category().message(error));
}

MappedFile::~MappedFile() {
    if (data_) munmap(data_, size_);
}

void MappedFile::release(std::string_view range) const {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t offset = range.data() - data_;
    madvise(data_ + offset - offset % page, range.size() + offset % page, MADV_DONTNEED);
}

PageBuffer::PageBuffer(size_t size_bytes)
    : data_(mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      size_(size_bytes) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    madvise(data_, size_, MADV_HUGEPAGE);
#endif
}

PageBuffer::~PageBuffer() {
    munmap(data_, size_);
}

int available_cores() {
    int cores = std::max(1u, std::thread::hardware_concurrency());
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) cores = CPU_COUNT(&allowed);
    // Control groups of version 2, then version 1. With no quota, these hold "max" or -1.
    int64_t quota = 0, period = 0;
    if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
        std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
        std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::clamp<int64_t>(quota / period, 1, cores);
#endif
    return cores;
}

}  // namespace unity
