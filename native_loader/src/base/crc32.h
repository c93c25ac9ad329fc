// zlib's CRC-32, which the checksums of a model's file use.
#pragma once

#include <cstdint>
#include <string_view>

namespace unity {

// Returns the CRC of some earlier bytes, whose CRC is `crc`, followed by `bytes`.
uint32_t crc32(std::string_view bytes, uint32_t crc = 0);

// Returns the CRC of two strings of bytes end to end, given the CRC of each.
uint32_t join_crc32(uint32_t first, uint32_t second, uint64_t second_size_bytes);

}  // namespace unity
