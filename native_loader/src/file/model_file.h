// What a container holds, checked against the file's size but not yet against any layer.
#pragma once

#include <ggml.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "file/config.h"
#include "file/cursor.h"
#include "file/part.h"

namespace unity {

using Shape = std::vector<int64_t>;  // In PyTorch order.

struct StoredTensor {
    ggml_type type;
    Shape shape;
    TensorData* data;  // It belongs to a part of the file.
};

// These are numbered as in llama.cpp and SentencePiece. An added token is found in a text before
// the text is split into words.
enum TokenType : char {
    normal_token = 1,
    unknown_token = 2,
    control_token = 3,
    added_token = 4,
    unused_token = 5,
    byte_token = 6
};

// What a unigram model of SentencePiece has besides its pieces, their scores and their types.
struct UnigramSettings {
    std::string_view character_map;
    bool adds_leading_space;
    bool removes_extra_spaces;
};

struct StoredVocabulary {
    std::string_view pieces;  // Joined by NUL. A `.ggml` file has a space for U+2581.
    std::string_view scores;  // Unaligned f32. If empty, a token's score is minus its id.
    std::string_view sentencepiece;
    std::string_view merges;    // The merges of byte-level BPE, one pair to a line.
    std::string_view types;     // If not empty, a `TokenType` for each piece.
    std::string_view pipeline;  // What a tokenizer of `tokenizers` does before it looks words up.
    // A file may have this in place of `sentencepiece`.
    std::optional<UnigramSettings> unigram = {};
    std::string_view lengths = {};  // An unaligned u32 for each piece. Needed if one has a NUL.
};

// A file's keys and values, under their names in GGUF.
struct Keys {
    Config metadata;  // Every value that is not an array.
    std::map<std::string, std::string_view> blobs;
    std::map<std::string, std::vector<std::string_view>> string_arrays;
};

// A model's file, or all the parts of a split one. Its keys are those of the first part.
struct ModelFile : Keys {
    explicit ModelFile(const FileOrigin& origin);

    std::deque<Part> parts;
    Config hparams;
    Config layer_config;
    Config layer_options;
    Config generation;  // The defaults of search or sampling that came with the model.
    Config protocol;    // Empty if there is no vocabulary.
    std::map<std::string, StoredTensor> tensors;
    StoredVocabulary vocabulary;
    StoredVocabulary target_vocabulary;
    bool has_scaled_embeddings = false;

    // Keeps `text` for as long as the file lasts, and returns a view of it.
    std::string_view hold(std::string text) { return held_.emplace_back(std::move(text)); }

  private:
    std::deque<std::string> held_;
};

void read_ggml(Cursor& cursor, ModelFile& file);
void read_gguf(Cursor& cursor, ModelFile& file);
// These recognise and read the files of whisper.cpp and of ggml's MPT example, which have the same
// magic as Meta's.
bool is_bin(std::string_view bytes);
bool is_whisper_bin(std::string_view bytes);
void read_whisper_bin(Cursor& cursor, ModelFile& file);
void read_legacy_mpt(Cursor& cursor, ModelFile& file);

// Whether a GGUF has llama.cpp's keys, tensor names and tokenizer.
bool has_llama_cpp_layout(const Config& metadata);

// Returns the protocol of a file that stores none: another program's, or one of format version 1 or
// 2. `formats/conventions.py` works out the same.
Config implied_protocol(const ModelFile& file);

// "eng" for "__eng__", and empty for a piece that is not spelled as Meta spells a language.
std::string_view meta_language_of(std::string_view piece);

// Fills in `layer_options` for a file of Meta's converter, from `formats/meta_layers.txt`.
void infer_layer_options(ModelFile& file);

// The readers of both containers share these functions.
std::string read_key(Cursor& cursor, Keys& keys);  // Returns its name.
void read_keys(Cursor& cursor, size_t count, Keys& keys);
void check_version(const Config& metadata);
Shape read_shape(Cursor& cursor, uint32_t rank, const std::string& name);
StoredTensor take_tensor(Cursor& cursor, const std::string& name, int32_t type_id, Shape shape);
void add_tensor(ModelFile& file, const std::string& name, StoredTensor tensor);
size_t checksum_table_bytes(size_t num_tensors);

// Returns whether `type_id` is a ggml type that weights may have.
bool is_weight_type(int32_t type_id);

}  // namespace unity
