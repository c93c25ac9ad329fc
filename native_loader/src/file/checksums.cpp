#include "file/checksums.h"

#include <algorithm>

#include "base/crc32.h"

namespace unity {
namespace {

constexpr size_t max_damaged_listed = 40;
// A read of this size is still in the core's own cache when its CRC is taken.
constexpr size_t read_bytes = 16 * TensorData::block_bytes;

uint32_t crc_of_metadata(const Part& part) {
    uint32_t crc = 0;
    uint64_t position = 0;
    for (const TensorData* data : part.tensors) {
        crc = crc_between(part, position, data->offset, crc);
        position = data->offset + data->size;
    }
    return crc_between(part, position, part.file.size() - part.checksums.size(), crc);
}

void fingerprint_chunk(const Part& part, const TensorData& data, size_t chunk,
                       std::vector<uint32_t>& fingerprints) {
    const std::unique_ptr<char[]> buffer(new char[read_bytes]);
    const size_t end = std::min(data.size, (chunk + 1) * TensorData::chunk_bytes);
    uint32_t crc = 0;
    for (size_t start = chunk * TensorData::chunk_bytes; start < end; start += read_bytes) {
        const std::string_view bytes(buffer.get(), std::min(read_bytes, end - start));
        part.read(data.offset + start, bytes.size(), buffer.get());
        for (size_t at = 0; at < bytes.size(); at += TensorData::block_bytes) {
            crc = crc32(bytes.substr(at, TensorData::block_bytes), crc);
            fingerprints[(start + at) / TensorData::block_bytes] = crc;
        }
    }
}

// The fingerprint of a chunk's last block is the CRC of the chunk.
uint32_t crc_of_tensor(const TensorData& data, const std::vector<uint32_t>& fingerprints) {
    uint32_t crc = 0;
    for (size_t start = 0; start < data.size; start += TensorData::chunk_bytes) {
        const size_t size = std::min(TensorData::chunk_bytes, data.size - start);
        crc = join_crc32(crc, fingerprints[(start + size - 1) / TensorData::block_bytes], size);
    }
    return crc;
}

std::vector<std::string> failed_by_table(const Part& part, const Survey& found) {
    Cursor table(part.checksums);
    const auto next_stored = [&] { return table.read<uint32_t>("a checksum"); };
    bool is_sound = next_stored() == found.checksums[0];
    std::vector<std::string> failed;
    for (size_t index = 0; index < part.tensors.size(); ++index) {
        if (next_stored() != found.checksums[1 + index])
            failed.push_back(part.tensors[index]->name);
    }
    // The rest of the table is padding, which must be zero.
    while (table.remaining()) {
        if (next_stored() != 0) is_sound = false;
    }
    if (!is_sound) failed.insert(failed.begin(), "metadata");
    return failed;
}

std::vector<std::string> failed_by_seal(const Part& part, const Survey& found) {
    std::vector<std::string> failed;
    for (size_t index = 0; index < part.tensors.size(); ++index) {
        const TensorData& data = *part.tensors[index];
        if (data.sealed && data.sealed != found.checksums[1 + index]) failed.push_back(data.name);
    }
    return failed;
}

}  // namespace

uint32_t crc_between(const Part& part, uint64_t start, uint64_t end, uint32_t crc) {
    std::vector<char> buffer(std::min<uint64_t>(read_bytes, end - start));
    for (; start < end; start += buffer.size()) {
        buffer.resize(std::min<uint64_t>(buffer.size(), end - start));
        part.read(start, buffer.size(), buffer.data());
        crc = crc32({buffer.data(), buffer.size()}, crc);
    }
    return crc;
}

Survey::Survey(const Part& part, const Share& share) : checksums(1 + part.tensors.size()) {
    std::vector<std::pair<size_t, size_t>> chunks;  // A tensor's index, and a chunk's in that.
    for (size_t index = 0; index < part.tensors.size(); ++index) {
        const TensorData& data = *part.tensors[index];
        fingerprints.emplace_back(data.num_blocks());
        for (size_t chunk = 0; chunk < data.num_chunks(); ++chunk)
            chunks.emplace_back(index, chunk);
    }
    share(chunks.size(), [&](int64_t number) {
        const auto [index, chunk] = chunks[number];
        fingerprint_chunk(part, *part.tensors[index], chunk, fingerprints[index]);
    });
    checksums[0] = crc_of_metadata(part);
    for (size_t index = 0; index < part.tensors.size(); ++index) {
        checksums[1 + index] = crc_of_tensor(*part.tensors[index], fingerprints[index]);
    }
}

void check_checksums(const Part& part, const Survey& found) {
    const std::vector<std::string> failed =
        part.checksums.empty() ? failed_by_seal(part, found) : failed_by_table(part, found);
    if (failed.empty()) return;
    std::string names;
    for (size_t i = 0; i < std::min(failed.size(), max_damaged_listed); ++i)
        names += "\n    " + failed[i];
    char magic[4];
    part.read(0, sizeof(magic), magic);
    if (failed.size() == 1 && failed[0] == "metadata" && std::string_view(magic, 4) == "GGUF")
        names += concat("\n  ", if_edited);
    bad_file(
        "the file is damaged; download it again, or make it again from its source\n  wrong "
        "checksum (",
        failed.size(), "):", names);
}

bool has_all_checksums(const ModelFile& file) {
    const auto is_sealed = [](const auto& entry) { return entry.second.data->sealed.has_value(); };
    return !file.parts[0].checksums.empty() ||
           (!file.tensors.empty() &&
            std::all_of(file.tensors.begin(), file.tensors.end(), is_sealed));
}

void check_and_fingerprint(ModelFile& file, const Share& share) {
    for (Part& part : file.parts) {
        const auto check = [&] {
            Survey found(part, share);
            // Otherwise the metadata might be of one version of the file, and the weights of
            // another.
            part.check_unchanged();
            check_checksums(part, found);
            for (size_t index = 0; index < part.tensors.size(); ++index) {
                part.tensors[index]->fingerprints = std::move(found.fingerprints[index]);
            }
        };
        // The caller names the first part.
        &part == &file.parts.front() ? check() : within(part.origin.name, check);
    }
}

}  // namespace unity
