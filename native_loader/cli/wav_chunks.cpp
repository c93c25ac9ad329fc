#include "wav_chunks.h"

#include <algorithm>
#include <string_view>

namespace {

constexpr size_t block_bytes = 1 << 13;
constexpr size_t max_metadata_bytes = 1 << 24;
constexpr size_t max_padding_bytes = 4096;
constexpr size_t max_format_bytes = 40;
constexpr size_t id3v1_bytes = 128;

bool has_at(std::string_view bytes, size_t offset, std::string_view text) {
    return offset <= bytes.size() && bytes.substr(offset, text.size()) == text;
}

// The number at `offset`, of which any missing bytes count as zeros.
uint64_t number_at(std::string_view bytes, size_t offset) {
    uint32_t value = 0;
    if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(&value), sizeof(value), offset);
    return value;
}

// A program that writes to a pipe cannot go back to fill the size in. It leaves 0, or about the
// largest signed or unsigned number.
bool is_placeholder(uint64_t size) {
    return (size >= 0x7fff0000 && size <= 0x80000000) || size >= 0xffff0000;
}

bool is_printable(char byte) {
    return byte >= ' ' && byte <= '~';
}

bool has_name(std::string_view header) {
    return header.size() >= 4 && std::all_of(header.begin(), header.begin() + 4, is_printable);
}

bool is_sure_chunk(std::string_view header) {
    if (has_at(header, 0, "LIST")) return has_at(header, 8, "INFO") || has_at(header, 8, "adtl");
    return (has_at(header, 0, "id3 ") || has_at(header, 0, "ID3 ")) && has_at(header, 8, "ID3");
}

// Returns the size of the ID3v2 or APE tag that starts here, or 0.
uint64_t tag_bytes(std::string_view header) {
    if (has_at(header, 0, "APETAGEX")) return 32 + number_at(header, 12);
    const bool is_id3 = header.size() >= 10 && has_at(header, 0, "ID3") && header[3] >= 2 &&
                        header[3] <= 4 && header[4] == 0;
    if (!is_id3 || number_at(header, 6) & 0x80808080) return 0;
    uint64_t size = 0;
    for (const char byte : header.substr(6, 4)) size = size << 7 | byte;
    return 10 + size;
}

// Whether sound might end at this offset, where no header says that it does.
bool is_mark(std::string_view bytes, size_t offset) {
    static constexpr std::string_view marks[] = {"RIFF", "LIST", "id3 ", "ID3",  "TAG",
                                                 "APET", "cue ", "bext", "iXML", "_PMX",
                                                 "smpl", "PEAK", "JUNK", "PAD "};
    return std::any_of(std::begin(marks), std::end(marks), [&](std::string_view mark) {
        return bytes[offset] == mark[0] && has_at(bytes, offset, mark);
    });
}

}  // namespace

std::optional<std::string> WavChunks::read_header() {
    skip(12);
    std::string format;
    for (std::string header; (header = take(8)).size() == 8;) {
        const uint64_t size = number_at(header, 4);
        if (has_at(header, 0, "data")) {
            declared_left_ = is_placeholder(size) ? 0 : size;
            has_odd_size_ = declared_left_ % 2;
            is_at_boundary_ = true;
            format.resize(max_format_bytes);
            return format;
        }
        if (has_at(header, 0, "fmt ")) format = peek(std::min<uint64_t>(size, max_format_bytes));
        skip(size + size % 2);
    }
    return std::nullopt;
}

std::string WavChunks::read_sound(size_t size) {
    std::string sound = take_declared_sound(size);
    while (sound.size() < size) {
        const std::string more = take_undeclared_sound(size - sound.size());
        if (more.empty()) break;
        sound += more;
    }
    return sound;
}

std::string WavChunks::take_declared_sound(size_t size) {
    const size_t wanted = std::min<uint64_t>(size, declared_left_);
    std::string sound = take(wanted);
    is_cut_short_ = is_cut_short_ || sound.size() < wanted;
    declared_left_ -= wanted;
    if (wanted && !declared_left_ && has_odd_size_ && ends_sound(1)) skip(1);
    return sound;
}

// Returns at most `size` bytes, and none at the end or at the start of another file.
std::string WavChunks::take_undeclared_sound(size_t size) {
    for (std::string data; !(data = peek(block_bytes)).empty() && !is_at_file();) {
        if (const uint64_t skipped = is_at_boundary_ || is_mark(data, 0) ? metadata_bytes() : 0) {
            skip(skipped);
            is_at_boundary_ = true;
        } else if (is_at_boundary_ && is_padding(0)) {
            skip(data.size());
        } else {
            // A mark may begin in the last bytes of a full block.
            const size_t limit = std::min({size, data.size(), block_bytes - 3});
            size_t end = 1;
            while (end < limit && !is_mark(data, end)) ++end;
            is_at_boundary_ = false;
            return take(end);
        }
    }
    return {};
}

// Returns the size of the chunk or tag that comes next, or 0 if that is sound.
uint64_t WavChunks::metadata_bytes() {
    const std::string header = peek(32);
    const uint64_t tag = tag_bytes(header);
    if (!tag && !has_name(header) && !has_at(header, 0, "TAG")) return 0;
    const uint64_t size = tag                        ? tag
                          : has_at(header, 0, "TAG") ? id3v1_bytes
                                                     : 8 + number_at(header, 4);
    const bool is_sure = tag ? is_at_boundary_ : is_sure_chunk(header);
    if (size < max_metadata_bytes && !peek(1, size - 1).empty()) {
        // Some writers leave out the padding after a chunk.
        for (const uint64_t end : {size + size % 2, size}) {
            if (ends_sound(end)) return end;
        }
    }
    return is_sure ? size + (tag ? 0 : size % 2) : 0;
}

// Whether the end, a file, a chunk or a tag seems to be at this offset.
bool WavChunks::ends_sound(size_t offset) {
    const std::string header = peek(32, offset);
    return is_at_file(offset) || is_sure_chunk(header) || is_padding(offset) || tag_bytes(header) ||
           (has_name(header) && number_at(header, 4) < max_metadata_bytes);
}

// Whether the file ends, from this offset on, with a few zeros or some text.
bool WavChunks::is_padding(size_t offset) {
    const std::string rest = peek(max_padding_bytes + 1, offset);
    if (has_at(rest, 0, "TAG") && rest.size() == id3v1_bytes) return true;
    return rest.size() <= max_padding_bytes && std::all_of(rest.begin(), rest.end(), [](char byte) {
               return is_printable(byte) || !byte || std::strchr("\t\r\n", byte);
           });
}

bool WavChunks::is_at_file(size_t offset) {
    const std::string header = peek(12, offset);
    return has_at(header, 0, "RIFF") && has_at(header, 8, "WAVE");
}

std::string WavChunks::peek(size_t size, size_t offset) {
    const size_t start = held_start_ + offset, num_held = held_.size();
    if (start + size > num_held && file_) {
        held_.resize(start + size);
        held_.resize(num_held + file_.read(&held_[num_held], start + size - num_held).gcount());
    }
    return start < held_.size() ? held_.substr(start, size) : std::string();
}

std::string WavChunks::take(size_t size) {
    std::string data = peek(size);
    held_start_ += data.size();
    if (held_start_ > held_.size() / 2) {
        held_.erase(0, held_start_);
        held_start_ = 0;
    }
    return data;
}

void WavChunks::skip(uint64_t size) {
    while (size > 0) {
        const size_t taken = take(std::min<uint64_t>(size, block_bytes)).size();
        if (!taken) return;
        size -= taken;
    }
}
