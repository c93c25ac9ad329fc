#include "search/beam_search.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "search/guide.h"
#include "search/loops.h"
#include "search/word_ban.h"

namespace unity {
namespace {

// A ban may rule out several of a step's best tokens, so each step asks for this many more.
constexpr size_t spare_tokens_per_banned_word = 4;
constexpr size_t max_spare_tokens = 64;
constexpr int64_t num_drawn_from = 32;
// What is left below this is lost in the rounding of the probabilities.
constexpr double min_probability_left = 1e-7;
// Another wording often parts from the first one a few tokens before the <unk>.
constexpr int32_t min_beams_for_other_wording = 4;

// Where transformers' search differs from fairseq2's.
struct Rule {
    std::string_view name;
    // If set, forced tokens add nothing to a score, PAD is a token like any other, and a better
    // ending replaces the worst once there are `beam_size` endings.
    bool is_transformers;
    // What else must hold for the search to stop, once it has `beam_size` endings.
    enum { nothing_more, no_better_beam_now, no_better_beam_ever } stops_at;
};

constexpr Rule rules[] = {
    {"fairseq2", false, Rule::nothing_more},
    {"transformers", true, Rule::no_better_beam_now},
    {"transformers_early", true, Rule::nothing_more},
    {"transformers_never", true, Rule::no_better_beam_ever},
};

const Rule& rule_named(const char* name) {
    std::string known;
    for (const Rule& rule : rules) {
        if (!name || rule.name == name) return rule;
        known += concat(known.empty() ? "" : ", ", rule.name);
    }
    bad_input("search_rule must be one of ", known, ", not ", name);
}

unity_options options_for(const Prompt& prompt, unity_options options) {
    if (prompt.seeks_other_wording) {
        options.forbid_unk = true;
        options.beam_size = options.n_best =
            std::max(options.beam_size, min_beams_for_other_wording);
    }
    if (prompt.temperature > 0) options.beam_size = options.n_best = 1;
    return options;
}

// Returns Gumbel noise that depends only on the key. Of logits with such noise, the largest is a
// sample of their softmax.
float gumbel_noise(uint64_t key) {
    for (const uint64_t factor : {0x9e3779b97f4a7c15u, 0xbf58476d1ce4e5b9u, 0x94d049bb133111ebu}) {
        key = (key + 1) * factor;
        key ^= key >> 31;
    }
    return -std::log(-std::log(((key >> 12) + 0.5) / (uint64_t{1} << 52)));
}

struct Beam {
    Hypothesis so_far;  // Its score is the plain sum.
    int32_t parent;
    int64_t confident_steps = 0;  // How many of the last tokens were above the threshold.
    LoopTracker loops;
};

struct Extension {
    float score;
    int32_t beam;
    Candidate next;
};

}  // namespace

// The search for one prompt.
class Searches::Search {
  public:
    // `parent` is what its first query continues.
    Search(const Prompt& prompt, size_t given_id, int32_t parent, const SpecialTokens& special,
           const unity_options& options)
        : id(given_id),
          prompt_(prompt),
          special_(special),
          options_(options_for(prompt, options)),
          rule_(rule_named(options.search_rule)) {
        const int64_t prefix_size = prompt.prefix.size() - prompt.num_kept;
        check_room_after(prefix_size, options);
        const double soft = double{options.soft_max_a} * prompt.source_length + options.soft_max_b;
        const double most = options.max_length ? options.max_length
                                               : std::max({soft, 1.0, 1.0 * options.min_length});
        max_size_ = static_cast<int64_t>(std::min<double>(options.max_seq_len, prefix_size + most));
        min_size_ = prefix_size + options.min_length;
        result.prefix_size = prefix_size;
        beams_.push_back({{{prompt.prefix[0]}, {0}}, parent, 0, {}});
    }

    void add_queries(std::vector<Query>& queries) {
        first_query_ = queries.size();
        for (const Beam& beam : beams_) {
            const size_t size = beam.so_far.tokens.size();
            Query query{beam.parent, beam.so_far.tokens.back(), 1, {}};
            if (size == 1) query.wanted = prompt_.choices;
            if (size < prompt_.prefix.size()) {
                query.wanted.push_back(std::max(0, prompt_.prefix[size]));
            } else {
                // The three more make up for PAD, UNK and EOS, which are ruled on separately.
                const std::vector<int32_t> banned = banned_tokens(beam);
                query.num_best = 2 * options_.beam_size + 3 + banned.size();
                if (special_.renormalizes) {
                    query.wanted = banned;
                } else if (!special_.never_written.empty()) {
                    query.ruled_out = &special_.never_written;
                }
                if (prompt_.temperature > 0) query.num_best += num_drawn_from;
                if (prompt_.ban) {
                    query.num_best += std::min(max_spare_tokens,
                                               spare_tokens_per_banned_word * prompt_.ban->size());
                }
                if (const auto token = token_to_follow(beam)) query.wanted.push_back(*token);
                query.wanted.insert(query.wanted.end(), {std::max(0, special_.unk), special_.eos});
            }
            queries.push_back(std::move(query));
        }
    }

    void advance(const std::vector<Scores>& all_scores) {
        const Scores* scores = &all_scores[first_query_];
        for (size_t b = 0; b < beams_.size(); ++b) {
            check_output_is_finite(!std::isnan(scores[b].best[0].log_prob));
        }
        const size_t size = beams_[0].so_far.tokens.size();
        if (size == 1) {
            result.choice_log_probs = scores->wanted;
            result.choice_log_probs.resize(prompt_.choices.size());
        }
        if (size < prompt_.prefix.size()) {
            follow_prefix(prompt_.prefix[size], scores->wanted.back());
        } else {
            extend(scores);
        }
    }

    bool is_done() const { return beams_.empty(); }
    int64_t source_length() const { return prompt_.source_length; }

    const size_t id;
    SearchResult result;
    std::optional<Error> dead_end;  // If this is set, it is done and has no result.

  private:
    void follow_prefix(int32_t token, float log_prob) {
        if (token == Prompt::best_choice) {
            const auto& choices = result.choice_log_probs;
            const auto best = std::max_element(choices.begin(), choices.end());
            token = prompt_.choices[best - choices.begin()];
            log_prob = *best;
        }
        Hypothesis& so_far = beams_[0].so_far;
        so_far.tokens.push_back(token);
        so_far.step_scores.push_back(log_prob);
        const bool is_kept = so_far.tokens.size() + prompt_.num_kept > prompt_.prefix.size();
        if (is_kept || !rule_.is_transformers) so_far.score += log_prob;
        beams_[0].parent = first_query_;
    }

    // Those that are never written are listed too only if their probability is needed.
    std::vector<int32_t> banned_tokens(const Beam& beam) const {
        std::vector<int32_t> banned =
            repeating_tokens(beam.so_far.tokens, options_.no_repeat_ngram);
        const auto add = [&](const std::vector<int32_t>& tokens) {
            banned.insert(banned.end(), tokens.begin(), tokens.end());
        };
        if (special_.renormalizes) add(special_.never_written);
        if (beam.so_far.tokens.size() == prompt_.prefix.size()) add(special_.never_first);
        std::sort(banned.begin(), banned.end());
        banned.erase(std::unique(banned.begin(), banned.end()), banned.end());
        return banned;
    }

    // Returns the log of the probability that is left without the first `num_banned` wanted tokens,
    // and without the EOS if that may not come yet.
    float log_of_rest(const Scores& scores, size_t num_banned, bool lacks_eos) const {
        if (!special_.renormalizes) return 0;
        double lost = lacks_eos ? std::exp(scores.wanted.back()) : 0;
        for (size_t i = 0; i < num_banned; ++i) lost += std::exp(scores.wanted[i]);
        return std::log(std::max(1 - lost, min_probability_left));
    }

    // The guide gives way wherever an option could rule its token out.
    std::optional<int32_t> token_to_follow(const Beam& beam) const {
        const bool is_too_short = static_cast<int64_t>(beam.so_far.tokens.size()) + 1 < min_size_;
        if (prompt_.ban || options_.no_repeat_ngram || is_too_short) return std::nullopt;
        return guided_token(beam.so_far.tokens, prompt_.guide, special_.unk);
    }

    void add_extensions(int32_t b, const Scores& scores, std::vector<Extension>& extensions) const {
        const Hypothesis& so_far = beams_[b].so_far;
        const int64_t new_size = so_far.tokens.size() + 1;
        const float eos = scores.wanted.back(), unk = scores.wanted[scores.wanted.size() - 2];
        if (new_size == max_size_ && (options_.force_eos || !rule_.is_transformers)) {
            const float cost = rule_.is_transformers ? 0 : eos;
            extensions.push_back({so_far.score + cost, b, {special_.eos, eos}});
            return;
        }
        if (const auto token = token_to_follow(beams_[b])) {
            const float log_prob = scores.wanted[scores.wanted.size() - 3];
            extensions.push_back({so_far.score + log_prob, b, {*token, log_prob}});
            return;
        }
        const std::vector<int32_t> banned = banned_tokens(beams_[b]);
        const float rest = log_of_rest(scores, banned.size(), new_size < min_size_);
        const auto add = [&](int32_t token, float log_prob) {
            const auto is_in = [&](const std::vector<int32_t>& tokens) {
                return std::binary_search(tokens.begin(), tokens.end(), token);
            };
            if (log_prob == -INFINITY || is_in(banned) || is_in(special_.never_written)) return;
            if (rest != 0) log_prob = std::min(0.f, log_prob - rest);
            extensions.push_back({so_far.score + log_prob, b, {token, log_prob}});
        };
        for (const auto& [token, log_prob] : scores.best) {
            if (token == special_.pad && !rule_.is_transformers) continue;
            if (token != special_.unk && token != special_.eos) add(token, log_prob);
        }
        if (special_.unk >= 0 && !options_.forbid_unk)
            add(special_.unk, unk - options_.unk_penalty);
        if (new_size < min_size_) return;
        // EOS opens the prefix, so in transformers a ban on repeating single tokens covers it.
        if (rule_.is_transformers) {
            add(special_.eos, eos);
        } else if (eos > -INFINITY) {
            extensions.push_back({so_far.score + eos, b, {special_.eos, eos}});
        }
    }

    Beam extended(const Extension& extension) const {
        Beam beam = beams_[extension.beam];
        std::vector<int32_t>& tokens = beam.so_far.tokens;
        tokens.push_back(extension.next.token);
        beam.so_far.step_scores.push_back(extension.next.log_prob);
        beam.so_far.score = extension.score;
        beam.parent = first_query_ + extension.beam;
        const bool is_confident = std::exp(extension.next.log_prob) > options_.early_stop_threshold;
        beam.confident_steps = is_confident ? beam.confident_steps + 1 : 0;
        beam.loops.push(&tokens[prompt_.prefix.size()], tokens.size() - prompt_.prefix.size());
        return beam;
    }

    bool is_repeating(const Beam& beam) const {
        if (options_.early_stop_window && beam.confident_steps >= options_.early_stop_window) {
            return true;
        }
        return !options_.raw && static_cast<int64_t>(beam.so_far.tokens.size()) >= min_size_ &&
               beam.loops.length() >=
                   std::max(LoopTracker::min_length, 2 * prompt_.source_loop_length);
    }

    // Keeps the best extensions that have no banned word. An extension that ends with a banned word
    // is of use only if the model goes on to make a longer word of it. So it is put on probation:
    // it continues beside the beams, without taking the place of one. Otherwise a search with one
    // beam would have to make a word up.
    void apply_ban(std::vector<Extension>& extensions, bool is_last,
                   std::vector<Beam>& on_probation) const {
        const size_t beam_size = options_.beam_size;
        std::vector<Extension> allowed;
        for (const Extension& extension : extensions) {
            if (allowed.size() == 2 * beam_size) break;
            Tokens tokens = beams_[extension.beam].so_far.tokens;
            tokens.push_back(extension.next.token);
            const WordBan::Verdict verdict = prompt_.ban->judge(tokens, prompt_.text_start);
            if (verdict == WordBan::Verdict::allowed) allowed.push_back(extension);
            const bool can_grow = extension.next.token != special_.eos && !is_last;
            const bool is_among_best = allowed.size() + on_probation.size() < beam_size;
            if (verdict == WordBan::Verdict::unfinished && can_grow && is_among_best) {
                on_probation.push_back(extended(extension));
            }
        }
        extensions = std::move(allowed);
    }

    // Moves an extension that is drawn at random to the front.
    void draw_first(std::vector<Extension>& extensions) const {
        const uint64_t step = prompt_.seed << 48 ^ uint64_t { beams_[0].so_far.tokens.size() }
                                                       << 32;
        const auto draw = [&](const Extension& each) {
            return each.next.log_prob + prompt_.temperature * gumbel_noise(step ^ each.next.token);
        };
        const auto is_less = [&](const auto& a, const auto& b) { return draw(a) < draw(b); };
        const auto drawn = std::max_element(extensions.begin(), extensions.end(), is_less);
        if (drawn != extensions.end()) std::rotate(extensions.begin(), drawn, drawn + 1);
    }

    void extend(const Scores* scores) {
        for (size_t b = 0; b < beams_.size(); ++b) beams_[b].so_far.trail = scores[b].trail;
        std::vector<Extension> extensions;
        for (size_t b = 0; b < beams_.size(); ++b) add_extensions(b, scores[b], extensions);
        std::stable_sort(extensions.begin(), extensions.end(),
                         [](const Extension& a, const Extension& b) { return a.score > b.score; });
        if (prompt_.temperature > 0) draw_first(extensions);
        const size_t beam_size = options_.beam_size;
        const bool is_last = static_cast<int64_t>(beams_[0].so_far.tokens.size()) + 1 == max_size_;
        std::vector<Beam> next, on_probation;
        if (prompt_.ban) apply_ban(extensions, is_last, on_probation);
        for (size_t rank = 0; rank < std::min(extensions.size(), 2 * beam_size); ++rank) {
            if (next.size() == beam_size) break;
            if (result.hypotheses.size() == beam_size && !rule_.is_transformers) break;
            const Extension& extension = extensions[rank];
            Beam beam = extended(extension);
            const bool is_eos = extension.next.token == special_.eos;
            if (!is_eos && !is_last && !is_repeating(beam)) {
                next.push_back(std::move(beam));
            } else if (rank < beam_size) {  // An ending counts only among the best `beam_size`.
                const bool chose_eos =
                    is_eos && scores[extension.beam].best[0].token == special_.eos;
                unity_stop_reason reason = is_eos ? UNITY_STOP_EOS : UNITY_STOP_REPETITION;
                if (is_last && !chose_eos) reason = UNITY_STOP_LENGTH;
                finish(std::move(beam.so_far), reason);
            }
        }
        for (Beam& beam : on_probation) {
            const auto is_better = [&](const Beam& other) {
                return other.so_far.score >= beam.so_far.score;
            };
            next.insert(std::partition_point(next.begin(), next.end(), is_better), std::move(beam));
        }
        if (result.hypotheses.empty() && next.empty()) {
            dead_end.emplace(UNITY_ERROR_INPUT, concat("the options rule out every token after ",
                                                       beams_[0].so_far.tokens.size()));
        }
        beams_ = std::move(next);
        if (!beams_.empty() && (is_settled() || is_beyond_reach())) beams_.clear();
    }

    // Returns whether the rule takes the endings so far as final, although some beams could go on.
    bool is_settled() const {
        if (result.hypotheses.size() < size_t(options_.beam_size)) return false;
        // With one beam, transformers searches greedily and stops at the first ending.
        if (rule_.stops_at == Rule::nothing_more || options_.beam_size == 1) return true;
        const Hypothesis& best_beam = beams_[0].so_far;
        const bool may_gain =
            rule_.stops_at == Rule::no_better_beam_ever && options_.len_penalty > 0;
        const int64_t best_size = may_gain ? max_size_ : best_beam.tokens.size();
        return normalized(best_beam.score, best_size) <= result.hypotheses.back().score;
    }

    // Returns whether no beam could end among the `n_best`, even if all its further tokens were
    // certain.
    bool is_beyond_reach() const {
        if (result.hypotheses.size() < size_t(options_.n_best) || options_.unk_penalty < 0)
            return false;
        const Hypothesis& best_beam = beams_[0].so_far;
        const int64_t best_size =
            options_.len_penalty > 0 ? max_size_ : best_beam.tokens.size() + 1;
        return normalized(best_beam.score, best_size) <
               result.hypotheses[options_.n_best - 1].score;
    }

    float normalized(float score, int64_t size) const {
        if (!options_.normalize_scores) return score;
        const int64_t length = size - (rule_.is_transformers ? prompt_.given_length : 1);
        return score / std::pow(static_cast<float>(length), options_.len_penalty);
    }

    void finish(Hypothesis hypothesis, unity_stop_reason reason) {
        hypothesis.stop_reason = reason;
        hypothesis.score = normalized(hypothesis.score, hypothesis.tokens.size());
        auto& finished = result.hypotheses;
        const auto place = std::find_if(finished.begin(), finished.end(), [&](const Hypothesis& h) {
            return h.score < hypothesis.score;
        });
        finished.insert(place, std::move(hypothesis));
        if (finished.size() > size_t(options_.beam_size)) finished.pop_back();
    }

    const Prompt prompt_;
    const SpecialTokens& special_;
    const unity_options options_;
    const Rule& rule_;
    int64_t min_size_;  // Both sizes count the prefix and the EOS.
    int64_t max_size_;
    std::vector<Beam> beams_;
    int32_t first_query_ = 0;
};

Searches::Searches(const SpecialTokens& special, const unity_options& options)
    : special_(special), options_(options) {}

Searches::~Searches() = default;

void Searches::add(const Prompt& prompt, size_t id, const SpecialTokens& special,
                   const unity_options& options) {
    running_.push_back(std::make_unique<Search>(prompt, id, next_parent_++, special, options));
    num_source_tokens_ += prompt.source_length;
}

std::vector<std::pair<size_t, SearchResult>> Searches::step(
    Scorer& scorer, const std::function<void(size_t id, const Error&)>& on_dead_end) {
    std::vector<Query> queries;
    for (const auto& search : running_) search->add_queries(queries);
    const std::vector<Scores> scores = scorer.step(queries);
    next_parent_ = queries.size();
    has_stepped_ = true;
    std::vector<std::pair<size_t, SearchResult>> finished;
    for (std::unique_ptr<Search>& search : running_) {
        search->advance(scores);
        if (!search->is_done()) continue;
        if (search->dead_end) {
            if (!on_dead_end) throw *search->dead_end;
            on_dead_end(search->id, *search->dead_end);
        } else {
            finished.emplace_back(search->id, std::move(search->result));
        }
        num_source_tokens_ -= search->source_length();
        search.reset();
    }
    running_.erase(std::remove(running_.begin(), running_.end(), nullptr), running_.end());
    return finished;
}

void check_search_options(const unity_options& o) {
    rule_named(o.search_rule);
    check_range("beam_size", o.beam_size, 1, max_beam_size);
    check_range("n_best", o.n_best, 1, o.beam_size);
    check_range("max_length", o.max_length, 0, INT32_MAX);
    check_range("min_length", o.min_length, 0, o.max_length ? o.max_length : INT32_MAX);
    check_range("max_seq_len", o.max_seq_len, 0, INT32_MAX);
    check_range("soft_max_a", o.soft_max_a, 0.f, 1e6f);
    check_range("soft_max_b", o.soft_max_b, 0, INT32_MAX);
    check_range("len_penalty", o.len_penalty, -10.f, 10.f);
    check_range("unk_penalty", o.unk_penalty, -1e6f, INFINITY);
    check_range("no_repeat_ngram", o.no_repeat_ngram, 0, INT32_MAX);
    check_range("early_stop_window", o.early_stop_window, 0, INT32_MAX);
    check_range("early_stop_threshold", o.early_stop_threshold, 0.f, 1.f);
}

void check_room_after(int64_t prefix_size, const unity_options& options) {
    if (prefix_size < options.max_seq_len) return;
    bad_input("a prefix of ", prefix_size, " tokens leaves no room within a length of ",
              options.max_seq_len);
}

std::vector<SearchResult> beam_search(Scorer& scorer, const std::vector<Prompt>& prompts,
                                      const SpecialTokens& special, const unity_options& options) {
    Searches searches(special, options);
    for (const Prompt& prompt : prompts) searches.add(prompt, searches.size());
    std::vector<SearchResult> results(prompts.size());
    while (searches.size()) {
        for (auto& [index, result] : searches.step(scorer)) results[index] = std::move(result);
    }
    return results;
}

}  // namespace unity
