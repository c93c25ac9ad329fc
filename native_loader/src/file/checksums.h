// Checks a model's file against the CRC-32s that end it: one of the metadata, which is everything
// but the weights, and then one for each tensor.
#pragma once

#include <string>

#include "file/model_file.h"

namespace unity {

// What one pass over all of a part's bytes finds.
struct Survey {
    Survey(const Part& part, const Share& share);

    std::vector<uint32_t> checksums;                  // As the part's table should have them.
    std::vector<std::vector<uint32_t>> fingerprints;  // For each tensor.
};

// Throws a message that names the tensors whose checksums are wrong, if the part has checksums.
void check_checksums(const Part& part, const Survey& found);

// Checks every part, and gives its tensors their fingerprints. No weight can be read before this.
void check_and_fingerprint(ModelFile& file, const Share& share);

}  // namespace unity
