// What `tokenizers` does to a text before its words are looked up: it finds added tokens,
// normalizes the rest, and then finds the added tokens that are spelled in normalized text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/normalizers.h"
#include "text/prefixes.h"

namespace unity {

struct AddedToken {
    int32_t id = 0;
    std::u32string content;
    bool is_special = false;  // Left out of decoded text.
    bool is_control = false;  // Found in text only on request, so that a text cannot steer a model.
    bool is_normalized = false;
    bool is_single_word = false;
    bool strips_left = false;
    bool strips_right = false;
    bool was_respelled = false;  // Whether normalizing changed its content.
};

// An added token, or else a stretch of text between them.
struct Stretch {
    std::optional<int32_t> token;
    std::u32string text;
    bool is_first = false;
};

// Which stretches get a space before them, if they do not start with one.
enum class LeadingSpace { never, first, always };

class Pipeline {
  public:
    // `description` may be empty, and must outlive the pipeline.
    Pipeline(std::string_view description, size_t vocabulary_size);

    // Comes after the normalizers.
    void add(AddedToken token);

    std::vector<Stretch> split(std::string_view text, bool finds_control_tokens) const;

    // Null if `id` is not an added token's.
    const AddedToken* added(int32_t id) const;
    // Whether `id` is a special token or a spare row, which decode to nothing.
    bool is_silent(int32_t id) const;

    LeadingSpace leading_space = LeadingSpace::never;
    bool splits_at_whitespace = false;
    bool splits_at_word_markers = false;
    bool decodes_leading_space = true;
    std::optional<int32_t> start_token;  // Of a language model's prompt.

  private:
    using AddedIds = Prefixes<char32_t, int32_t>;

    void read_step(const PipelineStep& step);
    int32_t parse_id(std::string_view digits) const;
    std::u32string normalize(std::u32string text) const;
    std::vector<Stretch> split_at(const AddedIds& ids, const Stretch& whole,
                                  bool finds_control_tokens) const;

    size_t vocabulary_size_;
    size_t first_spare_row_;
    std::vector<Normalizer> normalizers_;
    std::unordered_map<int32_t, AddedToken> added_;
    AddedIds in_plain_text_;
    AddedIds in_normalized_text_;
};

}  // namespace unity
