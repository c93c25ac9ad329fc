#include <optional>

#include "api/options.h"
#include "api/result.h"
#include "tasks/generate/drafts.h"
#include "tasks/generate/generate.h"

using namespace unity;

namespace {

const Tokenizer& tokenizer_for(const LoadedModel& loaded, const LanguageModel& model) {
    const Tokenizer& tokenizer = *loaded.lexicon().tokenizer;
    if (int64_t(tokenizer.pieces().size()) != model.vocabulary_size()) {
        bad_file("the vocabulary has ", tokenizer.pieces().size(), " tokens, but the model has ",
                 model.vocabulary_size());
    }
    return tokenizer;
}

Tokens tokens_of(const unity_text& text, const Tokenizer& tokenizer, bool special) {
    if (!text.text) {
        if (text.num_tokens) required(text.tokens, "tokens");
        return {text.tokens, text.tokens + text.num_tokens};
    }
    Tokens tokens =
        special ? tokenizer.encode_with_special(text.text) : tokenizer.encode(text.text);
    if (const auto start = tokenizer.start_token()) tokens.insert(tokens.begin(), *start);
    return tokens;
}

}  // namespace

unity_status unity_generate(unity_context* context, const unity_text* prompts, size_t num_prompts,
                            const unity_generate_options* given, unity_result** result) {
    return with_result(context, result, [&](unity_result& made, const LoadedModel& loaded) {
        const unity_generate_options options = completed(given, &loaded);
        const LanguageModel model(loaded.model, *context->executor);
        const Tokenizer& tokenizer = tokenizer_for(loaded, model);
        std::optional<LanguageModel> draft;
        if (options.draft) {
            within("the draft", [&] {
                const LoadedModel& other = *options.draft->loaded;
                if (other.model.device().handle != loaded.model.device().handle) {
                    bad_input("it must be on ", loaded.model.device().name, ", as the model is");
                }
                draft.emplace(other.model, *context->executor);
                if (tokenizer_for(other, *draft).pieces() != tokenizer.pieces()) {
                    bad_input("its vocabulary is not the model's");
                }
            });
        }
        std::vector<Tokens> sequences;
        for (size_t i = 0; i < num_prompts; ++i) {
            const unity_text& prompt = required(prompts, "prompts")[i];
            sequences.push_back(tokens_of(prompt, tokenizer, options.special));
        }
        const Lexicon& lexicon = loaded.lexicon();
        const Writer writer{model, draft ? &*draft : nullptr, tokenizer, lexicon.ends};
        for (const Generation& g : made.keep(generate(writer, sequences, options))) {
            made.add(unity_generation{g.text.c_str(), g.tokens.data(), g.tokens.size(),
                                      g.num_prompt_tokens, g.step_scores.data(), g.stop_reason,
                                      g.num_drafted, g.num_accepted});
        }
    });
}

unity_status unity_perplexity(unity_context* context, const unity_text* text,
                              const unity_generate_options* given,
                              unity_perplexity_result* result) {
    return guarded([&] {
        const Claim claim(context, "context");
        const LoadedModel& loaded = *context->loaded;
        const unity_generate_options options = completed(given, &loaded);
        const LanguageModel model(loaded.model, *context->executor);
        const Tokens tokens =
            tokens_of(*required(text, "text"), tokenizer_for(loaded, model), options.special);
        *required(result, "result") =
            perplexity(model, tokens, options.context, options.batch_size);
    });
}

unity_status unity_gather_rows(const unity_checked_rows* sequences, size_t num_sequences,
                               const float* hidden, int64_t num_rows, int64_t width, float* kept,
                               int64_t* num_kept) {
    return guarded([&] {
        check_range<int64_t>("width", width, 0, INT32_MAX);
        if (num_sequences) required(sequences, "sequences");
        *required(num_kept, "num_kept") =
            gather_rows({sequences, sequences + num_sequences}, required(hidden, "hidden"),
                        num_rows, width, required(kept, "kept"));
    });
}
