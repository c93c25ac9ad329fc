// One file on disk, and the data of its tensors.
//
// A file is read and never mapped. Another program may overwrite it, which would change a mapping's
// bytes in silence, or cut it short, which would kill the process that touches them.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/system.h"

namespace unity {

class Part;

// Calls `task` with each number below `count`, on any threads.
using Share = std::function<void(int64_t count, const std::function<void(int64_t)>& task)>;

// A tensor's bytes in a file. Loading takes a fingerprint of each block of them, so any later read
// either gives what was loaded or throws.
class TensorData {
  public:
    // A block is the least that can be read, and a chunk is a thread's share of a large read.
    static constexpr size_t block_bytes = 4 << 10, chunk_bytes = 256 << 10;
    static constexpr size_t blocks_per_chunk = chunk_bytes / block_bytes;

    TensorData(Part& part, std::string stored_name, uint64_t offset_bytes, size_t size_bytes)
        : name(std::move(stored_name)), offset(offset_bytes), size(size_bytes), part_(part) {}

    size_t num_blocks() const { return (size + block_bytes - 1) / block_bytes; }
    size_t num_chunks() const { return (size + chunk_bytes - 1) / chunk_bytes; }

    // Reads the blocks from `first` up to `end` into `target`. Thread-safe.
    void read_blocks(size_t first, size_t end, char* target) const;
    // Reads at most `count` bytes from `start` into `scratch`, and returns them. Thread-safe.
    std::string_view read(size_t start, size_t count, std::vector<char>& scratch) const;
    // Returns all the bytes, as `Part::hold` does. This is for metadata in the form of a tensor.
    std::string_view hold() const;

    std::string name;
    const uint64_t offset;
    const size_t size;
    // For each block, the CRC-32 from the start of its chunk to the end of the block.
    std::vector<uint32_t> fingerprints;
    // In another program's copy of our file, the checksum from the seal, if that still holds.
    std::optional<uint32_t> sealed;

  private:
    Part& part_;
};

// Only a split GGUF has several.
class Part {
  public:
    explicit Part(const FileOrigin& given) : origin(given), file(given) {}

    // Reads bytes while the model loads. Throws if the file no longer has them.
    void read(uint64_t offset, size_t size_bytes, char* target) const;
    // Does the same, into memory that lasts as long as the part. `what` names them in errors.
    std::string_view hold(uint64_t offset, uint64_t size_bytes, std::string_view what);
    // Throws if the file was written to since it was opened.
    void check_unchanged() const;

    const FileOrigin origin;
    const File file;
    std::deque<TensorData> all_data;   // Of weights, and of metadata in the form of tensors.
    std::vector<TensorData*> tensors;  // The weights, in the order of the file.
    std::string_view checksums;        // The file's last bytes, or empty if it has no such table.

  private:
    std::vector<std::unique_ptr<char[]>> held_;
};

}  // namespace unity
