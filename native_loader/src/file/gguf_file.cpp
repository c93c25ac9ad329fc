// ggml's own reader accepts a file whose data is cut short, and does not say what it rejects.
#include "file/model_file.h"

namespace unity {
namespace {

constexpr size_t alignment = 32;

struct Entry {
    std::string name;
    Shape shape;
    int32_t type_id;
    uint64_t offset_bytes;
};

Entry read_entry(Cursor& cursor, const Config& metadata) {
    std::string name = cursor.name<uint64_t>("a tensor's name");
    if (const auto* full = metadata.get<std::string>("unity.tensor_names." + name)) name = *full;
    Shape shape = read_shape(cursor, cursor.read<uint32_t>(name), name);
    const auto type_id = cursor.read<int32_t>(name);
    return {name, std::move(shape), type_id, cursor.read<uint64_t>(name)};
}

void align(Cursor& cursor, std::string_view what) {
    cursor.take(GGML_PAD(cursor.offset(), alignment) - cursor.offset(), what);
}

}  // namespace

void read_gguf(Cursor& cursor, ModelFile& file) {
    if (const auto version = cursor.read<uint32_t>("the header"); version != 2 && version != 3) {
        bad_file("GGUF version ", version, " is not supported; 2 and 3 are");
    }
    const size_t num_entries = cursor.count("the list of tensors", 32);
    read_metadata(cursor, cursor.count("the list of keys", 13), file);
    std::vector<Entry> entries;
    while (entries.size() < num_entries) entries.push_back(read_entry(cursor, file.metadata));

    align(cursor, "the header");
    const size_t data_start = cursor.offset();
    for (Entry& entry : entries) {
        if (entry.offset_bytes != cursor.offset() - data_start) {
            bad_file("the file is damaged: ", entry.name, " is out of place");
        }
        StoredTensor tensor = take_tensor(cursor, entry.name, entry.type_id, entry.shape);
        align(cursor, entry.name);
        if (entry.name.rfind("unity.", 0) == 0) {
            file.blobs[entry.name] = tensor.data;
        } else {
            add_tensor(file, entry.name, std::move(tensor));
        }
    }
    if (cursor.remaining() || entries.empty() || entries.back().name != "unity.checksums" ||
        file.blobs["unity.checksums"].size() != checksum_table_bytes(file.tensors.size())) {
        bad_file("the file is damaged: it does not end with its checksums");
    }
    file.is_aligned = true;
}

}  // namespace unity
