// Meta's container, and our trailer after it.
#include <algorithm>

#include "file/pieces.h"

namespace unity {
namespace {

using RawConfig = std::vector<std::pair<std::string, std::string_view>>;

RawConfig read_config(Cursor& cursor, std::string_view what) {
    RawConfig config;
    for (size_t left = cursor.count(what, 13); left > 0; --left) {
        std::string key = cursor.name<uint32_t>("a key");
        config.emplace_back(std::move(key), cursor.take(8, what));
    }
    return config;
}

// Returns the type of a value in a file that records none, as a letter of Python's `struct`. The
// rule is the same as in `formats/meta_files.py`.
char infer_type(const std::string& key, std::string_view bytes) {
    const std::string word = key.substr(key.find_last_of("._") + 1);
    const bool is_small_integer = bytes[7] == '\0' || bytes[7] == '\xff';
    if (!is_small_integer || word == "p" || word == "eps" || word == "scale" ||
        word == "momentum") {
        return 'd';
    }
    const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
    return std::all_of(bytes.begin(), bytes.begin() + 3, is_letter) ? 's' : 'q';
}

Value decode(char type, const std::string& key, std::string_view bytes) {
    switch (type) {
        case '?':
            return bytes[0] != 0;
        case 'q':
            return Cursor(bytes).read<int64_t>(key);
        case 'd':
            return Cursor(bytes).read<double>(key);
        case 's':
            return std::string(bytes.substr(0, bytes.find('\0')));
        default:
            damaged("the trailer gives ", key, " an unknown type");
    }
}

Config typed(const RawConfig& raw, const Config& metadata, const std::string& section) {
    const auto* types = metadata.get<std::string>("unity.types." + section);
    if (!metadata.entries().empty() && (!types || types->size() != raw.size())) {
        damaged("the trailer does not describe its ", section);
    }
    Config config;
    for (size_t i = 0; i < raw.size(); ++i) {
        const auto& [key, bytes] = raw[i];
        config.set(key, decode(types ? (*types)[i] : infer_type(key, bytes), key, bytes));
    }
    return config;
}

StoredTensor read_tensor(Cursor& cursor, const std::string& name) {
    const auto rank = cursor.read<uint32_t>(name);
    auto type_id = cursor.read<int32_t>(name);
    // The ids are those of 2023, and the integer types have moved since.
    if (type_id == 16 || type_id == 18) {
        type_id = type_id == 16 ? GGML_TYPE_I8 : GGML_TYPE_I32;
    } else if (type_id > 16) {
        bad_file(name, " has the unsupported ggml type ", type_id);
    }
    return take_tensor(cursor, name, type_id, read_shape(cursor, rank, name));
}

StoredVocabulary read_vocabulary(Cursor& cursor, ModelFile& file) {
    const std::string what = "the vocabulary";
    const size_t size = cursor.count(what, 5, max_tokens);
    if (size == 0) return {};
    const std::string_view pieces = cursor.take(cursor.read<uint32_t>(what), what);
    const StoredTensor lengths = read_tensor(cursor, what);
    const StoredTensor scores = read_tensor(cursor, what);
    if (lengths.data->size != size || scores.type != GGML_TYPE_F32 ||
        scores.data->size != size * sizeof(float)) {
        damaged("the vocabulary does not have ", size, " entries");
    }
    StoredVocabulary vocabulary{pieces, scores.data->hold(), {}, {}, {}, {}};
    // The NULs between the pieces serve even where Meta's converter let a length overflow.
    if (count_pieces(vocabulary) == size) return vocabulary;
    std::string widened;
    for (const uint8_t length : lengths.data->hold()) append_length(widened, length);
    vocabulary.lengths = file.hold(std::move(widened));
    return vocabulary;
}

void read_trailer(Cursor& cursor, ModelFile& file) {
    if (cursor.take(8, "the trailer") != "UNITYEXT") damaged("unknown data follows its tensors");
    read_keys(cursor, cursor.count("the trailer", 13), file);
    check_version(file.metadata);
    file.parts[0].checksums =
        cursor.take(checksum_table_bytes(file.tensors.size()), "the table of checksums");
    if (cursor.remaining()) damaged("unknown data follows its checksums");
}

}  // namespace

void read_ggml(Cursor& cursor, ModelFile& file) {
    const RawConfig hparams = read_config(cursor, "the list of hparams");
    const RawConfig layer_config = read_config(cursor, "the layer config");
    file.vocabulary = read_vocabulary(cursor, file);
    const size_t num_tensors = cursor.count("the list of tensors", 20);
    cursor.read<int64_t>("the size of the tensors");
    for (size_t i = 0; i < num_tensors; ++i) {
        const std::string name = cursor.name<uint32_t>("a tensor's name");
        add_tensor(file, name, read_tensor(cursor, name));
    }
    // Files from before January 2024 end without a target vocabulary.
    if (cursor.remaining()) file.target_vocabulary = read_vocabulary(cursor, file);
    const bool has_trailer = cursor.remaining();
    if (has_trailer) read_trailer(cursor, file);

    file.hparams = typed(hparams, file.metadata, "hparams");
    file.layer_config = typed(layer_config, file.metadata, "layer_config");
    file.has_scaled_embeddings = true;
    if (!has_trailer) infer_layer_options(file);
}

}  // namespace unity
