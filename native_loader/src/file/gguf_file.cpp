// ggml's own reader accepts a file whose data is cut short, and does not say what it rejects.
#include <cstdio>
#include <filesystem>

#include "file/checksums.h"
#include "file/declaration.h"
#include "file/seal.h"

namespace unity {
namespace {

constexpr size_t alignment = 32;

struct Entry {
    std::string name;
    Shape shape;
    int32_t type_id;
    uint64_t offset_bytes;
};

Entry read_entry(Cursor& cursor) {
    const std::string name = cursor.name<uint64_t>("a tensor's name");
    Shape shape = read_shape(cursor, cursor.read<uint32_t>(name), name);
    const auto type_id = cursor.read<int32_t>(name);
    return {name, std::move(shape), type_id, cursor.read<uint64_t>(name)};
}

const std::string& full_name(const std::string& stored, const Config& metadata) {
    const auto* full = metadata.get<std::string>("unity.tensor_names." + stored);
    if (full && full->size() > max_name_bytes) {
        damaged("the name of ", stored, " claims ", full->size(), " bytes");
    }
    return full ? *full : stored;
}

void align(Cursor& cursor, std::string_view what) {
    cursor.take(GGML_PAD(cursor.offset(), alignment) - cursor.offset(), what);
}

std::string part_suffix(int64_t index, int64_t count) {
    char suffix[64];
    std::snprintf(suffix, sizeof(suffix), "-%05d-of-%05d.gguf", int(index + 1), int(count));
    return suffix;
}

// Returns whether another program rewrote a file with no seal, whose tensors end at `cursor`. If
// they have the size that ours had, as bf16 does after f16, only the keys that now follow our last
// one show it.
bool is_rewritten(const Config& keys, const Cursor& cursor) {
    const std::string end = "unity.tensors_end";
    if (keys.get_or<int64_t>(end) != int64_t(cursor.offset())) return true;
    return !cursor.remaining() && keys.entries().back().first != end;
}

[[noreturn]] void not_the_first_part(int64_t count) {
    bad_file("this is one of ", count, " parts; open the first, whose name must end in ",
             part_suffix(0, count));
}

[[noreturn]] void lacks_checksums() {
    damaged("it does not end with its checksums; ", if_edited);
}

// Reads one part, and adds its tensors to `file` and its keys to `own`. The first part sets `copy`,
// if it shows that another program has written our file again.
void read_part(Cursor& cursor, ModelFile& file, Keys& own, std::optional<Copy>& copy) {
    const auto version = cursor.read<uint32_t>("the header");
    if (version == 2 << 24 || version == 3 << 24) {
        bad_file("this GGUF is big-endian; gguf-convert-endian makes it little-endian");
    }
    if (version != 2 && version != 3) {
        bad_file("GGUF version ", version, " is not supported; 2 and 3 are");
    }
    const size_t num_entries = cursor.count("the list of tensors", 32);
    std::vector<KeySpan> spans;
    for (size_t left = cursor.count("the list of keys", 13); left > 0; --left) {
        const uint64_t start = cursor.offset();
        std::string key = read_key(cursor, own);
        spans.push_back({std::move(key), start, cursor.offset() - start});
    }
    if (file.parts.size() == 1) {
        if (own.metadata.get_or<int64_t>("split.no") != 0) {
            not_the_first_part(own.metadata.get_or<int64_t>("split.count"));
        }
        check_version(own.metadata);
        copy = Copy::recognise(file, spans);
    }
    std::vector<Entry> entries;
    while (entries.size() < num_entries) entries.push_back(read_entry(cursor));

    if (copy && entries.empty()) return;  // gguf-py does not pad a part that has only keys.
    align(cursor, "the header");
    const uint64_t data_start = cursor.offset();
    Part& part = file.parts.back();
    for (Entry& entry : entries) {
        const std::string& name = full_name(entry.name, file.metadata);
        if (entry.offset_bytes != cursor.offset() - data_start) damaged(name, " is out of place");
        StoredTensor tensor = take_tensor(cursor, name, entry.type_id, entry.shape);
        align(cursor, name);
        part.checksums = {};
        if (name.rfind("unity.", 0) == 0) {
            const std::string_view bytes = file.blobs[name] = tensor.data->hold();
            if (copy) copy->add_bytes(name, bytes);
            if (!copy && name.rfind("unity.checksums", 0) == 0) part.checksums = bytes;
        } else {
            if (copy) copy->add_weights(entry.name, tensor);
            add_tensor(file, name, std::move(tensor));
        }
    }
    size_t table_bytes = checksum_table_bytes(part.tensors.size());
    if (copy) {
        // A tool that writes only a header leaves our table, now out of date, behind the tensors.
        if (cursor.remaining() == 0 || cursor.remaining() == table_bytes) return;
        bad_file("the file is truncated or damaged: it does not end with a tensor");
    }
    if (has_llama_cpp_layout(file.metadata)) {
        // llama.cpp refuses tensors that it does not know, so the table follows the last tensor
        // instead of being one. Its quantizer copies our keys but drops the table.
        if (is_rewritten(own.metadata, cursor)) table_bytes = 0;
        part.checksums = cursor.take(table_bytes, "the table of checksums");
    }
    if (cursor.remaining() || part.checksums.size() != table_bytes) lacks_checksums();
}

void read_later_parts(ModelFile& file, std::optional<Copy>& copy) {
    const int64_t count = file.metadata.get_or<int64_t>("split.count", 1);
    const int64_t id = file.metadata.get_or<int64_t>("unity.split_id");
    if (count <= 1) return;
    if (!file.parts[0].origin.is_whole_path()) {
        bad_input("this is one of ", count, " parts, and a split file loads only from its path");
    }
    const std::string first = file.parts[0].origin.name, suffix = part_suffix(0, count);
    if (!ends_with(first, suffix)) not_the_first_part(count);
    for (int64_t index = 1; index < count; ++index) {
        const std::string path =
            first.substr(0, first.size() - suffix.size()) + part_suffix(index, count);
        std::error_code ignored;
        if (!std::filesystem::exists(std::filesystem::u8path(path), ignored)) {
            throw Error(UNITY_ERROR_SYSTEM,
                        concat(path, ": No such file. It is part ", index + 1, " of ", count,
                               ", so download it again, into the folder of the first part"));
        }
        within(path, [&] {
            Cursor next(file.parts.emplace_back(FileOrigin{path}));
            if (next.take(4, "the header") != "GGUF") bad_file("not a GGUF file");
            Keys own;
            read_part(next, file, own, copy);
            // Another program's splitter gives its parts no id, but the seal has their checksums.
            if (own.metadata.get_or<int64_t>("split.no") != index ||
                own.metadata.get_or<int64_t>("unity.split_id", copy ? id : 0) != id) {
                bad_file("this is not part ", index + 1, " of the same model");
            }
            if (file.parts.back().checksums.empty() && !file.parts[0].checksums.empty()) {
                lacks_checksums();
            }
        });
    }
}

}  // namespace

// A T5 that llama.cpp's keys cannot describe is in our own layout.
bool has_llama_cpp_layout(const Config& metadata) {
    const auto architecture = metadata.get_or<std::string>("general.architecture");
    return architecture == "mpt" || (architecture == "t5" && metadata.find("t5.block_count"));
}

void read_gguf(Cursor& cursor, ModelFile& file) {
    std::optional<Copy> copy;
    read_part(cursor, file, file, copy);
    read_later_parts(file, copy);
    if (copy) copy->finish();
    if (!has_llama_cpp_layout(file.metadata)) return;
    const bool is_mpt = file.metadata.get_or<std::string>("general.architecture") == "mpt";
    is_mpt ? interpret_mpt_gguf(file) : interpret_t5_gguf(file);
}

}  // namespace unity
