#include "file/bin_file.h"

namespace unity {

bool is_bin(std::string_view bytes) {
    // Meta's file has the high half of a small count where these have a number of positions.
    return bytes.size() >= 12 && bytes.substr(8, 4).find_first_not_of('\0') != bytes.npos;
}

void check_file_type(Cursor& cursor) {
    // ggml adds the version of its quantized blocks, times 1000, to the type. Types 0 and 1 are f32
    // and f16.
    const auto file_type = cursor.read<uint32_t>("the header");
    const bool is_quantized = file_type % 1000 > 1;
    const uint32_t blocks_version = file_type / 1000;
    if (is_quantized && blocks_version != 2) {
        bad_file("the file is damaged, or its blocks are older than ggml's of May 2023");
    }
}

void read_bin_tensors(Cursor& cursor, ModelFile& file) {
    while (cursor.remaining()) {
        const auto rank = cursor.read<uint32_t>("a tensor");
        const auto name_bytes = cursor.read<uint32_t>("a tensor");
        const auto type_id = cursor.read<int32_t>("a tensor");
        if (rank < 1 || rank > 3 || name_bytes > max_name_bytes)
            damaged("a tensor's header is wrong");
        Shape shape(rank);
        for (size_t axis = rank; axis-- > 0;) shape[axis] = cursor.read<int32_t>("a tensor");
        const std::string name(cursor.take(name_bytes, "a tensor's name"));
        // A convolution's bias is stored as a column.
        if (ends_with(name, ".bias") && rank == 2 && shape[1] == 1) shape.pop_back();
        add_tensor(file, name, take_tensor(cursor, name, type_id, shape));
    }
}

}  // namespace unity
