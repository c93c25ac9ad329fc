#include "file/seal.h"

#include <algorithm>

#include "base/crc32.h"
#include "file/checksums.h"

namespace unity {
namespace {

constexpr const char* seal_key = "unity.seal";
constexpr const char* sealed_starts[] = {"unity.hparams.",
                                         "unity.layer_config.",
                                         "unity.layer_options.",
                                         "unity.ties.",
                                         "unity.tensor_names.",
                                         "unity.protocol.",
                                         "unity.vocabulary.",
                                         "unity.target_vocabulary.",
                                         "tokenizer.ggml.tokens",
                                         "tokenizer.ggml.token_type",
                                         "tokenizer.ggml.scores",
                                         "tokenizer.ggml.merges",
                                         "tokenizer.ggml.precompiled_charsmap"};

bool is_sealed_name(const std::string& name) {
    return std::any_of(std::begin(sealed_starts), std::end(sealed_starts),
                       [&](const char* start) { return name.rfind(start, 0) == 0; });
}

template <class Number>
uint32_t crc_of_number(Number number, uint32_t crc) {
    return crc32({reinterpret_cast<const char*>(&number), sizeof(number)}, crc);
}

// Returns the seal without its last word, which is the checksum of the others.
std::string_view checked_seal(std::string_view seal) {
    const std::string_view words = seal.substr(0, seal.size() - sizeof(uint32_t));
    if (seal.size() < 12 || seal.size() % 8 != 4 ||
        crc32(words) != Cursor(seal.substr(words.size())).read<uint32_t>(seal_key)) {
        damaged(seal_key, " has a wrong checksum; download it again");
    }
    return words;
}

}  // namespace

std::optional<Copy> Copy::recognise(const ModelFile& file, const std::vector<KeySpan>& spans) {
    const auto seal = file.blobs.find(seal_key);
    if (seal == file.blobs.end()) return {};
    Cursor words(checked_seal(seal->second));
    const auto next_word = [&] { return words.read<uint32_t>(seal_key); };
    uint32_t outline = 0;
    for (const KeySpan& span : spans) outline = crc_of_number(span.size_bytes, outline);
    if (outline == next_word()) return {};

    Copy copy;
    copy.sealed_contents_ = next_word();
    while (words.remaining()) {
        const uint32_t label = next_word();
        copy.checksums_[label] = next_word();
        ++copy.num_sealed_tensors_;
    }
    bool follows_seal = false;
    for (const KeySpan& span : spans) {
        follows_seal |= span.key == seal_key;
        // Two runs of llama-quantize can lead back to our types, but it moves this key to the end.
        copy.is_requantized_ |= follows_seal && span.key == "general.file_type";
        if (!is_sealed_name(span.key)) continue;
        copy.contents_ +=
            crc_between(file.parts[0], span.offset_bytes, span.offset_bytes + span.size_bytes, 0);
    }
    return copy;
}

void Copy::add_bytes(const std::string& name, std::string_view bytes) {
    if (is_sealed_name(name)) contents_ += crc32(bytes, crc32(name));
}

void Copy::add_weights(const std::string& stored_name, const StoredTensor& tensor) {
    const auto found = checksums_.find(crc_of_number(uint32_t(tensor.type), crc32(stored_name)));
    if (found == checksums_.end()) {
        is_requantized_ = true;
    } else {
        listed_.push_back({tensor.data, found->second, tensor.shape.size() == 1});
    }
}

void Copy::finish() {
    if (contents_ != sealed_contents_) {
        damaged(
            "its config or its vocabulary has changed; download it again, or make it again "
            "from its source");
    }
    if (listed_.size() < num_sealed_tensors_ && !is_requantized_) {
        damaged("it lacks ", num_sealed_tensors_ - listed_.size(),
                " of its tensors; download it again, or make it again from its source");
    }
    for (const Listed& each : listed_) {
        if (each.is_vector || !is_requantized_) each.data->sealed = each.checksum;
    }
}

}  // namespace unity
