// Everything that depends on the operating system or the CPU.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace unity {

class MappedFile {
  public:
    explicit MappedFile(const std::string& path);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    std::string_view bytes() const { return {data_, size_}; }

    // Lets the system drop these pages from the process. They are read again if touched.
    void release(std::string_view range) const;

  private:
    char* data_ = nullptr;
    size_t size_ = 0;
};

int available_cores();

// Throws if this build's ggml uses instructions that the CPU lacks.
void check_cpu();

}  // namespace unity
