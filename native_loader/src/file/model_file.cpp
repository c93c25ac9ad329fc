#include "file/model_file.h"

#include <gguf.h>

#include <algorithm>
#include <limits>

#include "file/pieces.h"
#include "file/table.h"

namespace unity {
namespace {

constexpr int64_t format_version = 3;

// The size of a value of each `gguf_type`. It is 0 for strings and arrays, which have no fixed
// size.
constexpr size_t value_bytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

Value read_value(Cursor& cursor, uint32_t type, const std::string& key) {
    switch (type) {
        case GGUF_TYPE_BOOL:
            return cursor.read<uint8_t>(key) != 0;
        case GGUF_TYPE_UINT8:
            return int64_t{cursor.read<uint8_t>(key)};
        case GGUF_TYPE_INT8:
            return int64_t{cursor.read<int8_t>(key)};
        case GGUF_TYPE_UINT16:
            return int64_t{cursor.read<uint16_t>(key)};
        case GGUF_TYPE_INT16:
            return int64_t{cursor.read<int16_t>(key)};
        case GGUF_TYPE_UINT32:
            return int64_t{cursor.read<uint32_t>(key)};
        case GGUF_TYPE_INT32:
            return int64_t{cursor.read<int32_t>(key)};
        case GGUF_TYPE_UINT64:
        case GGUF_TYPE_INT64:
            return cursor.read<int64_t>(key);
        case GGUF_TYPE_FLOAT32:
            return double{cursor.read<float>(key)};
        case GGUF_TYPE_FLOAT64:
            return cursor.read<double>(key);
        case GGUF_TYPE_STRING:
            return std::string(cursor.take(cursor.count(key, 1, max_value_bytes), key));
        default:
            damaged(key, " has the type ", type);
    }
}

// An array of numbers is kept as a blob.
void read_array(Cursor& cursor, const std::string& key, Keys& keys) {
    const auto type = cursor.read<uint32_t>(key);
    if (type < std::size(value_bytes) && value_bytes[type]) {
        const size_t item_bytes = value_bytes[type];
        const size_t count = cursor.count(key, item_bytes, max_value_bytes / item_bytes);
        keys.blobs[key] = cursor.take(count * item_bytes, key);
        return;
    }
    if (type != GGUF_TYPE_STRING) damaged(key, " has the type ", type);
    auto& strings = keys.string_arrays[key];
    for (size_t left = cursor.count(key, 8, max_tokens); left > 0; --left) {
        strings.push_back(cursor.take(cursor.count(key, 1, max_value_bytes), key));
    }
}

void attach_blobs(const ModelFile& file, const std::string& prefix, StoredVocabulary& vocabulary) {
    const auto attach = [&](const char* key, std::string_view& field) {
        if (const auto blob = file.blobs.find(prefix + key); blob != file.blobs.end()) {
            field = blob->second;
        }
    };
    attach("pieces", vocabulary.pieces);
    attach("lengths", vocabulary.lengths);
    attach("scores", vocabulary.scores);
    attach("sentencepiece", vocabulary.sentencepiece);
    attach("merges", vocabulary.merges);
    attach("pipeline", vocabulary.pipeline);
    for (const std::string_view field :
         {vocabulary.pieces, vocabulary.sentencepiece, vocabulary.merges, vocabulary.pipeline}) {
        if (field.size() > max_value_bytes) damaged("its vocabulary is too large");
    }
    if (count_pieces(vocabulary) > max_tokens) {
        damaged("its vocabulary has over ", max_tokens, " tokens");
    }
}

constexpr const char* program_table =
#include "other_programs.inc"
    ;

[[noreturn]] void refuse_as_anothers(const Config& metadata) {
    std::string program;
    for (const TableRow& row : table_rows(program_table)) {
        if (!program.empty() || !metadata.find(row[0])) continue;
        for (size_t word = 1; word < row.size(); ++word) extend(program, ' ', row[word]);
    }
    const auto architecture = metadata.get_or<std::string>("general.architecture");
    bad_file("this is a file for ", program.empty() ? "another program" : program, " (",
             architecture.empty() ? "it names no architecture, like Candle's files"
                                  : concat("its architecture is '", architecture, "'"),
             "), in a layout that unity-ggml does not read; run it there, or give the original "
             "model to convert-unity");
}

}  // namespace

ModelFile::ModelFile(const FileOrigin& origin) {
    Part& first = parts.emplace_back(origin);
    const std::string_view bytes =
        first.hold(0, std::min<uint64_t>(first.file.size(), 32), "the header");
    const std::string_view magic = bytes.substr(0, 4);
    Cursor cursor(first);
    cursor.take(magic.size(), "the header");
    if (magic == "lmgg" && is_whisper_bin(bytes)) {
        read_whisper_bin(cursor, *this);
    } else if (magic == "lmgg" && is_bin(bytes)) {
        read_legacy_mpt(cursor, *this);
    } else if (magic == "lmgg") {
        read_ggml(cursor, *this);
    } else if (magic == "GGUF") {
        read_gguf(cursor, *this);
    } else if (bytes.substr(0, 23) == "version https://git-lfs") {
        bad_file("this is a Git LFS pointer, not the file itself; run `git lfs pull`");
    } else {
        bad_file(bytes.empty() ? "the file is empty" : "not a .ggml or GGUF model file");
    }
    metadata.copy_section("unity.hparams.", hparams);
    metadata.copy_section("unity.layer_config.", layer_config);
    metadata.copy_section("unity.layer_options.", layer_options);
    metadata.copy_section("unity.generation.", generation);
    attach_blobs(*this, "unity.vocabulary.", vocabulary);
    attach_blobs(*this, "unity.target_vocabulary.", target_vocabulary);
    if (target_vocabulary.pieces.empty() && !target_vocabulary.sentencepiece.empty()) {
        target_vocabulary.pieces = vocabulary.pieces;
        target_vocabulary.lengths = vocabulary.lengths;
    }
    metadata.copy_section("unity.protocol.", protocol);
    if (protocol.entries().empty() && !vocabulary.pieces.empty())
        protocol = implied_protocol(*this);
    // Messages use the name that `inspect` shows, and the stored one too where llama.cpp's differs.
    for (auto& [name, tensor] : tensors) {
        if (tensor.data->name != name)
            tensor.data->name = concat(name, " (", tensor.data->name, ")");
    }
}

std::string read_key(Cursor& cursor, Keys& keys) {
    std::string key = cursor.name<uint64_t>("a key");
    if (const auto type = cursor.read<uint32_t>(key); type == GGUF_TYPE_ARRAY) {
        read_array(cursor, key, keys);
    } else {
        keys.metadata.set(key, read_value(cursor, type, key));
    }
    return key;
}

void read_keys(Cursor& cursor, size_t count, Keys& keys) {
    for (size_t i = 0; i < count; ++i) read_key(cursor, keys);
}

void check_version(const Config& metadata) {
    const auto* version = metadata.get<int64_t>("unity.format_version");
    if (!version) {
        if (has_llama_cpp_layout(metadata)) return;
        for (const auto& [key, value] : metadata.entries()) {
            if (key.rfind("unity.", 0) == 0) damaged("it lacks unity.format_version");
        }
        refuse_as_anothers(metadata);
    }
    if (*version > format_version) {
        bad_file("format version ", *version, " is newer than this release reads (", format_version,
                 "); upgrade unity-ggml");
    }
}

Shape read_shape(Cursor& cursor, uint32_t rank, const std::string& name) {
    if (rank < 1 || rank > GGML_MAX_DIMS) damaged(name, " has ", rank, " dimensions");
    Shape shape(rank);
    std::generate(shape.rbegin(), shape.rend(), [&] { return cursor.read<int64_t>(name); });
    return shape;
}

StoredTensor take_tensor(Cursor& cursor, const std::string& name, int32_t type_id, Shape shape) {
    if (!is_weight_type(type_id) && type_id != GGML_TYPE_I8 && type_id != GGML_TYPE_I32) {
        bad_file(name, " has the unsupported ggml type ", type_id);
    }
    const auto type = static_cast<ggml_type>(type_id);
    constexpr int64_t max_elements = std::numeric_limits<int64_t>::max() / sizeof(float);
    int64_t elements = 1;
    for (const int64_t extent : shape) {
        if (extent < 1 || extent > max_elements / elements) {
            damaged(name, " has a dimension of ", extent);
        }
        elements *= extent;
    }
    if (shape.back() % ggml_blck_size(type) != 0) {
        damaged("rows of ", name, " do not fit ", ggml_type_name(type));
    }
    const uint64_t size_bytes = elements / ggml_blck_size(type) * ggml_type_size(type);
    return {type, std::move(shape), &cursor.skip_tensor(size_bytes, name)};
}

void add_tensor(ModelFile& file, const std::string& name, StoredTensor tensor) {
    file.parts.back().tensors.push_back(tensor.data);
    if (!file.tensors.emplace(name, std::move(tensor)).second) damaged("it has ", name, " twice");
}

size_t checksum_table_bytes(size_t num_tensors) {
    return GGML_PAD(4 * (1 + num_tensors), 32);
}

bool is_weight_type(int32_t type_id) {
    if (type_id < 0 || type_id >= GGML_TYPE_COUNT) return false;
    if (type_id == GGML_TYPE_F32 || type_id == GGML_TYPE_F16 || type_id == GGML_TYPE_BF16)
        return true;
    // The quantized types that have no decoder are those of activations.
    const ggml_type_traits& traits = *ggml_get_type_traits(static_cast<ggml_type>(type_id));
    return traits.is_quantized && traits.to_float;
}

}  // namespace unity
