#include "compute/matrix.h"

#include <cstring>
#include <vector>

namespace unity {

void decode_row(ggml_type type, std::string_view row, int64_t size, float* values) {
    if (type == GGML_TYPE_F32) {
        std::memcpy(values, row.data(), row.size());
    } else {
        std::vector<uint64_t> aligned(row.size() / 8 + 1);
        std::memcpy(aligned.data(), row.data(), row.size());
        ggml_get_type_traits(type)->to_float(aligned.data(), values, size);
    }
}

}  // namespace unity
