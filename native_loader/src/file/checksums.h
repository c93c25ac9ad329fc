// Checks a model's file against the CRC-32s that end it: one of the metadata, which is everything
// but the weights, and then one for each tensor. A copy has those of `seal.h` instead.
#pragma once

#include <string>

#include "file/model_file.h"

namespace unity {

constexpr const char* if_edited =
    "if you edited it, see \"After other programs' tools\" in docs/formats.md";

// Continues `crc` over the part's bytes from `start` up to `end`.
uint32_t crc_between(const Part& part, uint64_t start, uint64_t end, uint32_t crc);

// What one pass over all of a part's bytes finds.
struct Survey {
    Survey(const Part& part, const Share& share);

    std::vector<uint32_t> checksums;                  // As the part's table should have them.
    std::vector<std::vector<uint32_t>> fingerprints;  // For each tensor.
};

// Throws a message that names the tensors whose checksums are wrong, if the part has checksums.
void check_checksums(const Part& part, const Survey& found);

// Returns whether every tensor has a checksum, in a table or from the seal.
bool has_all_checksums(const ModelFile& file);

// Checks every part, and gives its tensors their fingerprints. No weight can be read before this.
void check_and_fingerprint(ModelFile& file, const Share& share);

}  // namespace unity
