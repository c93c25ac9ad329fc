// Words that an output must not have. It reads the text of a hypothesis, so it does not matter
// which tokens spell a word.
#pragma once

#include <string_view>

#include "text/term_index.h"
#include "text/tokenizer.h"

namespace unity {

class WordBan {
  public:
    enum class Verdict {
        allowed,
        unfinished,  // It ends with a banned word, which may yet grow into another.
        banned,
    };

    // `words` is as in `unity_options`, and may be null. `tokenizer` must outlive this.
    WordBan(const char* const* words, const Tokenizer& tokenizer);

    size_t size() const { return size_; }

    // The text starts with the token at `first`.
    Verdict judge(const Tokens& tokens, size_t first) const;
    // Throws if `text`, which an output is to have, has a banned word. `what` names it.
    void check(std::u32string_view text, const char* what) const;

  private:
    Verdict judge(std::u32string_view text) const;

    const Tokenizer& tokenizer_;
    TermIndex words_;
    size_t size_ = 0;
};

}  // namespace unity
