#include "tasks/speak/unit_model.h"

#include <algorithm>
#include <unordered_map>

#include "base/unicode.h"
#include "layers/units.h"
#include "tasks/speak/settings.h"

namespace unity {
namespace {

constexpr const char* frontend_name = "t2u_model.decoder_frontend";
constexpr int32_t prefix_size = 2;  // The EOS and a language, for text and for units.

void require_fit(bool fits) {
    if (!fits) bad_file("the parts of the file's text-to-unit model do not fit each other");
}

class SearchingUnitModel : public UnitModel {
  public:
    SearchingUnitModel(const Network& model, const unity_options& given,
                       const std::string& language)
        : decoder_{model.needed<EmbeddingFrontend>(frontend_name, "speak"),
                   model.needed<Stack>("t2u_model.decoder", "speak"),
                   model.needed<Linear>("t2u_model.final_proj", "speak")} {
        const int64_t size = decoder_.final_proj.output_dim;
        require_fit(decoder_.fits(size));
        const Settings settings(model.file(), "t2u_model");
        special_ = {settings.integer("eos_idx", size), settings.integer("pad_idx", size), -1};
        language_ = settings.table("languages", size).find(language).value();

        options_.raw = true;  // Sounds repeat as text should not.
        options_.exact = given.exact;
        options_.search_rule = settings.text("search_rule").c_str();
        options_.beam_size =
            given.unit_beam_size ? given.unit_beam_size : settings.integer("beam_size");
        options_.n_best = 1;
        options_.len_penalty = 1;
        options_.normalize_scores = true;
        options_.min_length = std::max(1, given.unit_min_length);
        options_.max_length = given.unit_max_length;
        if (!given.unit_max_length && settings.has("max_length")) {
            options_.max_length = std::max(options_.min_length, settings.integer("max_length"));
        }
        options_.soft_max_a = 25;  // These two values are Meta's.
        options_.soft_max_b = 50;
        options_.max_seq_len = decoder_.frontend.max_seq_len();
        check_search_options(options_);
    }

    Result run(Executor& executor, Encoded source, const Tokens&) const override {
        require_fit(source.dim == decoder_.stack.input_dim);
        const Prompt prompt{{special_.eos, language_}, source.time, 0, {}, prefix_size};
        DecoderScorer scorer(decoder_, executor, options_.exact);
        scorer.add(source);
        const Hypothesis best = beam_search(scorer, {prompt}, special_, options_)[0].hypotheses[0];
        return {{best.tokens.begin() + prefix_size, best.tokens.end()},
                best.stop_reason == UNITY_STOP_LENGTH};
    }

  private:
    TokenDecoder decoder_;
    SpecialTokens special_;
    int32_t language_;
    unity_options options_{};
};

bool is_punctuation(std::u32string_view piece) {
    return piece.size() == 1 && !is_letter(piece[0]) && !is_number(piece[0]) &&
           !is_word_marker(piece[0]);
}

bool starts_word(std::u32string_view piece) {
    return piece.size() > 1 && is_word_marker(piece[0]);
}

struct Spelling {
    std::vector<int32_t> characters;
    std::vector<int32_t> owners;  // For each character, the index of its token.
};

// Turns tokens into the characters that v2's unit model reads.
class Speller {
  public:
    Speller(const Settings& settings, const Lexicon& lexicon, int64_t num_characters)
        : lexicon_(lexicon), unknown_id_(settings.integer("unknown_character", num_characters)) {
        for (const auto& [name, id] : settings.table("characters", num_characters).entries) {
            const std::u32string characters = to_code_points(name);
            if (characters.size() == 1) ids_[characters[0]] = id;
        }
        for (const auto& [text, token] : settings.table("spellings").entries)
            respellings_[token] = text;
        if (lexicon.special.unk < 0 || lexicon.special.unk >= num_characters) {
            bad_file("the file's unit model has no character for <unk>");
        }
    }

    Spelling spell(const Tokens& tokens) const {
        Spelling spelling;
        std::u32string previous;
        for (int32_t index = 0; index < static_cast<int32_t>(tokens.size()); ++index) {
            const std::u32string text = text_of(tokens, index);
            const size_t first = spelling.characters.size();
            if (tokens[index] == lexicon_.special.unk) {
                spelling.characters.push_back(
                    tokens[index]);  // The model learned it under this id.
            } else {
                for (const char32_t c : text) {
                    const auto found = ids_.find(c);
                    spelling.characters.push_back(found == ids_.end() ? unknown_id_
                                                                      : found->second);
                }
            }
            spelling.owners.resize(spelling.characters.size(), index);
            // The space after a punctuation mark is a part of its pause.
            if (is_punctuation(previous) && starts_word(text)) spelling.owners[first] = index - 1;
            previous = text;
        }
        return spelling;
    }

  private:
    std::u32string text_of(const Tokens& tokens, size_t index) const {
        const Tokenizer& tokenizer = *lexicon_.target_tokenizer;
        const int32_t token = tokens[index];
        if (tokenizer.continues_character(token)) return U"";
        if (tokenizer.fallback_byte(token)) {  // A character's first byte stands for all of it.
            const auto start = tokens.begin() + index;
            const auto end = std::find_if_not(start + 1, tokens.end(), [&](int32_t next) {
                return tokenizer.continues_character(next);
            });
            return to_code_points(tokenizer.decode({start, end}));
        }
        const auto found = respellings_.find(token);
        if (found != respellings_.end()) return to_code_points(found->second);
        return to_code_points(repair_utf8(tokenizer.pieces()[token]));
    }

    const Lexicon& lexicon_;
    std::unordered_map<char32_t, int32_t> ids_;
    int32_t unknown_id_;
    std::unordered_map<int32_t, std::string_view> respellings_;
};

class ParallelUnitModel : public UnitModel {
  public:
    ParallelUnitModel(const Network& model, const Lexicon& lexicon, const unity_options& options)
        : frontend_(model.needed<NarFrontend>(frontend_name, "speak")),
          decoder_(model.needed<Stack>("t2u_model.decoder", "speak")),
          final_proj_(model.needed<Linear>("t2u_model.final_proj", "speak")),
          speller_({model.file(), "t2u_model"}, lexicon, frontend_.embed_char.num_embeddings) {
        const int64_t dim = frontend_.output_dim;
        require_fit(frontend_.duration_predictor.input_dim == dim && decoder_.input_dim == dim &&
                    final_proj_.input_dim == dim && decoder_.memory() == Layer::Memory::none);
        if (options.unit_beam_size > 1 || options.unit_min_length || options.unit_max_length) {
            bad_input(
                "this model makes its units without a search, and so takes no beam size or"
                " length for them");
        }
    }

    Result run(Executor& executor, Encoded source, const Tokens& text) const override {
        require_fit(source.dim == frontend_.output_dim);
        // The last token is dropped. It is the EOS, unless the text was cut short.
        Spelling spelling = speller_.spell({text.begin() + prefix_size, text.end() - 1});
        if (spelling.characters.empty()) return {{}, false};
        bool is_cut = cut_to(frontend_.char_positions.max_seq_len, spelling.characters);
        spelling.owners.resize(spelling.characters.size());

        std::vector<int32_t> frames;
        const Encoded characters = spread(executor, source, spelling, frames);
        is_cut |= cut_to(frontend_.unit_positions.max_seq_len, frames);
        return {decode(executor, characters, frames), is_cut};
    }

  private:
    // Cuts `values` to at most `limit`, and returns whether that removed any.
    static bool cut_to(size_t limit, std::vector<int32_t>& values) {
        if (values.size() <= limit) return false;
        values.resize(limit);
        return true;
    }

    // Returns a state for each character, and fills `frames` with the character of each frame.
    Encoded spread(Executor& executor, const Encoded& source, const Spelling& spelling,
                   std::vector<int32_t>& frames) const {
        // A token's state is the one that predicted it.
        std::vector<int32_t> rows = spelling.owners;
        for (int32_t& row : rows) row += prefix_size - 1;
        std::unique_ptr<Ops> ops = executor.begin();
        Tensor* states =
            ops->select_rows(source.input(ops->graph).values, ops->graph.indices(rows));
        const Seqs ids{ops->graph.indices(spelling.characters), {}};
        const Encoded characters(*ops,
                                 {ops->add(frontend_.embed_characters(*ops, ids), states), {}});

        ops = executor.begin();
        const Seqs predicted =
            frontend_.duration_predictor.forward(*ops, characters.input(ops->graph));
        const float* predictions = values_of(ops->compute(predicted.values));
        for (int32_t i = 0; i < characters.time; ++i) {
            frames.insert(frames.end(), to_duration(predictions[i]), i);
        }
        return characters;
    }

    Tokens decode(Executor& executor, const Encoded& characters,
                  const std::vector<int32_t>& frames) const {
        const std::unique_ptr<Ops> ops = executor.begin();
        Tensor* x =
            ops->select_rows(characters.input(ops->graph).values, ops->graph.indices(frames));
        const Seqs hidden = decoder_.forward(*ops, {frontend_.add_unit_positions(*ops, x), {}});
        const std::vector<Query> queries(frames.size(), {0, 0, 1, {}});
        Tokens units;
        for (const Scores& scores : ops->best_tokens(*final_proj_.weight, final_proj_.bias,
                                                     hidden.values, queries, true)) {
            check_output_is_finite(!std::isnan(scores.best[0].log_prob));
            units.push_back(scores.best[0].token);
        }
        return units;
    }

    const NarFrontend& frontend_;
    const Stack& decoder_;
    const Linear& final_proj_;
    Speller speller_;
};

}  // namespace

std::unique_ptr<UnitModel> UnitModel::open(const Engine& engine, const unity_options& options,
                                           const std::string& language) {
    check_range("unit_beam_size", options.unit_beam_size, 0, max_beam_size);
    check_range("unit_max_length", options.unit_max_length, 0, INT32_MAX);
    check_range("unit_min_length", options.unit_min_length, 0,
                options.unit_max_length ? options.unit_max_length : INT32_MAX);
    if (engine.model.find<NarFrontend>(frontend_name)) {
        return std::make_unique<ParallelUnitModel>(engine.model, engine.lexicon, options);
    }
    return std::make_unique<SearchingUnitModel>(engine.model, options, language);
}

}  // namespace unity
