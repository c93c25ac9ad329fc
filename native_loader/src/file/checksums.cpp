#include <algorithm>
#include <array>
#include <utility>

#include "file/model_file.h"

namespace unity {
namespace {

constexpr size_t step_bytes = 8 << 20;
constexpr size_t max_listed = 40;

// These tables give zlib's CRC-32 eight bytes at a time. Row k has the effect of a byte that is
// followed by k more.
constexpr auto tables = [] {
    std::array<std::array<uint32_t, 256>, 8> rows{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
        uint32_t crc = byte;
        for (auto& row : rows) {
            for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
            row[byte] = crc;
        }
    }
    return rows;
}();

uint32_t crc32(std::string_view bytes, uint32_t crc) {
    crc = ~crc;
    for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
        uint64_t word;
        std::memcpy(&word, bytes.data(), 8);
        word ^= std::exchange(crc, 0);
        for (int i = 0; i < 8; ++i) crc ^= tables[7 - i][word >> 8 * i & 255];
    }
    for (const uint8_t byte : bytes) crc = crc >> 8 ^ tables[0][(crc ^ byte) & 255];
    return ~crc;
}

uint32_t file_crc32(const char* start, const char* end, uint32_t crc) {
    while (start < end) {
        const size_t size = std::min<size_t>(step_bytes, end - start);
        crc = crc32({start, size}, crc);
        MappedFile::release({start, size});
        start += size;
    }
    return crc;
}

}  // namespace

void check_checksums(const Part& part) {
    Cursor table(part.checksums);
    const auto next_stored = [&] { return table.read<uint32_t>("a checksum"); };
    const uint32_t stored = next_stored();
    std::vector<std::string> damaged;
    uint32_t metadata = 0;
    const char* position = part.mapping.bytes().data();
    for (const auto& [name, data] : part.tensors) {
        metadata = file_crc32(position, data.data(), metadata);
        position = data.data() + data.size();
        if (file_crc32(data.data(), position, 0) != next_stored()) damaged.push_back(name);
    }
    bool is_sound = file_crc32(position, part.checksums.data(), metadata) == stored;
    // The rest of the table is padding, which must be zero.
    while (table.remaining()) {
        if (next_stored() != 0) is_sound = false;
    }
    if (!is_sound) damaged.insert(damaged.begin(), "metadata");
    if (damaged.empty()) return;
    std::string names;
    for (size_t i = 0; i < std::min(damaged.size(), max_listed); ++i)
        names += "\n    " + damaged[i];
    bad_file("the file is damaged\n  wrong checksum (", damaged.size(), "):", names);
}

}  // namespace unity
