// How to talk to a model, as the keys of `unity.protocol`. `docs/formats.md` describes them.
#include <algorithm>
#include <set>

#include "file/pieces.h"

namespace unity {
namespace {

// Returns "de" for `<2de>`, "zh_Hant" for `<2zh_Hant>`, and nothing for `<2translate>`.
std::string_view madlad_language_of(std::string_view piece) {
    if (piece.substr(0, 2) != "<2" || piece.back() != '>') return "";
    const std::string_view code = piece.substr(2, piece.size() - 3);
    const std::string_view base = code.substr(0, code.find_first_of("_-"));
    const bool is_code = base.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == base.npos &&
                         code.find_first_of("\t\n") == code.npos;
    // `zxx` is the code for no language.
    return is_code && base != "zxx" && (base.size() == 2 || base.size() == 3) ? code : "";
}

// Returns the id of `piece` in digits, or nothing if there is no such piece.
std::string id_in(const std::vector<std::string_view>& pieces, std::string_view piece) {
    const auto found = std::find(pieces.begin(), pieces.end(), piece);
    return found == pieces.end() || piece.empty() ? "" : std::to_string(found - pieces.begin());
}

std::string spaced(std::initializer_list<std::string_view> words) {
    std::string list;
    for (const std::string_view word : words) extend(list, ' ', word);
    return list;
}

class ImpliedProtocol {
  public:
    explicit ImpliedProtocol(const ModelFile& file)
        : metadata_(file.metadata), pieces_(pieces_of(file.vocabulary)) {
        if (metadata_.get_or<std::string>("general.architecture") == "mpt") {
            const std::string end = token("tokenizer.ggml.eos_token_id", "<|endoftext|>");
            keys.set("role", std::string("language_model"));
            keys.set("source", std::string("text"));
            keys.set("ends", spaced({end, token("tokenizer.ggml.eot_token_id", "")}));
            return;
        }
        const std::string source_eos = id_in(pieces_, "</s>");
        const bool is_bilingual = !file.target_vocabulary.pieces.empty();
        const std::string eos =
            is_bilingual ? id_in(pieces_of(file.target_vocabulary), "</s>") : source_eos;
        if (source_eos.empty() || eos.empty()) return;  // Its layers can still be run.

        std::string source = spaced({"text", source_eos});
        std::string target = token("t5.decoder_start_token_id", own("decoder_start"));
        keys.set("takes_prompts", !target.empty());
        if (!target.empty()) {
            read_tasks();
            source = spaced({"task", source});
        } else if (read_language_tokens()) {
            target = spaced({eos, "to"});
            if (own("source_language_token", true)) {
                const bool is_last = own("source_language_last", false);
                source = is_last ? spaced({source, "from"}) : spaced({"from", source});
            }
        } else {
            target = eos;
        }
        keys.set("role", std::string("sequence_to_sequence"));
        keys.set("source", spaced({id_in(pieces_, own("source_start")), source}));
        keys.set("target", spaced({target, id_in(pieces_, own("target_start"))}));
        keys.set("ends", eos);
        keys.set("languages", languages_);
        keys.set("sentence_level", own("sentence_level", true));
    }

    Config keys;

  private:
    template <class T = std::string>
    T own(const std::string& name, T fallback = {}) const {
        return metadata_.get_or("unity.vocabulary." + name, fallback);
    }

    // Returns the id that llama.cpp's `key` has, or else that of `piece`.
    std::string token(const std::string& key, std::string_view piece) const {
        const auto* id = metadata_.get<int64_t>(key);
        if (!id) return id_in(pieces_, piece);
        if (uint64_t(*id) >= pieces_.size()) damaged(key, " is ", *id);
        return std::to_string(*id);
    }

    void add_language(std::string_view code, const std::string& id) {
        if (code.empty() || !codes_.emplace(code).second) return;
        extend(languages_, '\n', concat(code, '\t', id));
    }

    void read_tasks() {
        const std::string listed = own("task_prefixes");
        for (const std::string_view line : split(listed, '\n')) {
            const std::vector<std::string_view> fields = split(line, '\t');
            for (size_t i = 0; i + 1 < fields.size(); ++i) add_language(fields[i], "");
        }
        std::string directions = listed;
        for (size_t id = 0; id < pieces_.size(); ++id) {
            const std::string_view code = madlad_language_of(pieces_[id]);
            if (code.empty()) continue;
            add_language(code, std::to_string(id));
            extend(directions, '\n', concat('\t', code, '\t', pieces_[id]));
        }
        keys.set("directions", directions);
    }

    // Returns whether there are any.
    bool read_language_tokens() {
        for (size_t id = 0; id < pieces_.size(); ++id) {
            const std::string_view code = meta_language_of(pieces_[id]);
            if (!code.empty()) add_language(code, std::to_string(id));
        }
        // Meta's files name no default, and every published card has English.
        std::string language = own("default_language");
        for (const char* english : {"eng", "eng_Latn", "en"}) {
            if (language.empty() && codes_.count(english)) language = english;
        }
        if (!codes_.empty()) keys.set("default_language", language);
        return !codes_.empty();
    }

    const Config& metadata_;
    const std::vector<std::string_view> pieces_;
    std::set<std::string> codes_;
    std::string languages_;
};

}  // namespace

Config implied_protocol(const ModelFile& file) {
    return ImpliedProtocol(file).keys;
}

std::string_view meta_language_of(std::string_view piece) {
    const bool is_wrapped = piece.size() >= 6 && piece.substr(0, 2) == "__" &&
                            ends_with(piece, "__") && piece.find_first_of("\t\n") == piece.npos;
    return is_wrapped && piece[2] >= 'a' && piece[2] <= 'z' ? piece.substr(2, piece.size() - 4)
                                                            : "";
}

}  // namespace unity
