#include "tasks/translate/text_stream.h"

#include <algorithm>

namespace unity {
namespace {

// Returns how many sentences a stream translates next. The first goes alone, so that it comes soon,
// and later ones in batches, which are faster. Batches keep growing in a very long text, because
// each may make a new plan of the whole.
size_t next_batch_size(size_t num_done) {
    constexpr size_t usual_size = 16;
    return std::max(std::min(num_done + 1, usual_size), num_done / 8);
}

void admit_jobs(TextPlan& plan, size_t& room) {
    const size_t count = std::min(room, plan.progress.num_later_jobs);
    plan.progress.num_later_jobs -= count;
    room -= count;
}

}  // namespace

void TextStream::translate(const Texts& texts, const Failures::Batch& batch, Failures& failures) {
    translator_.start_over();
    auto next = std::lower_bound(batch.begin(), batch.end(), first_unfinished_);
    for (size_t num_done = 0; next != batch.end() || !translator_.plans.empty();) {
        size_t room = next_batch_size(num_done);
        num_done += room;
        for (const auto& [index, plan] : translator_.plans) admit_jobs(*plan, room);
        for (; room && next != batch.end(); ++next) {
            failures.attempt(*next, [&] {
                std::unique_ptr<TextPlan> plan = translator_.plan_for(texts[*next]);
                plan->progress.num_later_jobs = plan->jobs.size();
                admit_jobs(*plan, room);
                translator_.plans[*next] = std::move(plan);
            });
        }
        translator_.run_current_jobs();
        send_current_jobs(failures);
    }
}

// Afterwards only the last plan is left, and only if it has more jobs.
void TextStream::send_current_jobs(Failures& failures) {
    while (!translator_.plans.empty()) {
        const size_t index = translator_.plans.begin()->first;
        TextPlan& plan = *translator_.plans.begin()->second;
        const bool is_sound = failures.attempt(index, [&] {
            for (const Job& job : plan.current_jobs()) {
                make_final(plan, job);
                send(index, plan.progress.final_text);
            }
            if (plan.progress.num_later_jobs) return;
            translator_.finish(index);
            send(index, translator_.translations[index].text);
        });
        if (is_sound && plan.progress.num_later_jobs) return;
        first_unfinished_ = index + 1;
        translator_.plans.erase(index);
    }
}

// Adds the segments up to the job's to the final text.
void TextStream::make_final(TextPlan& plan, const Job& job) const {
    Progress& progress = plan.progress;
    ++progress.num_final_jobs;
    progress.may_lack_sentence = plan.translation.may_lack_sentence;
    if (job.is_copied) return;
    translator_.restore(plan, job);
    while (progress.num_final_segments <= job.segment) {
        plan.translation.segments[progress.num_final_segments++].append_to(progress.final_text);
    }
}

// Sends the part of `so_far` that is new. It is the start of the translation of text `index`.
void TextStream::send(size_t index, const std::string& so_far) {
    size_t& sent_bytes = sent_bytes_[index];
    if (so_far.size() <= sent_bytes) return;
    if (!options_.on_text(options_.user, first_index_ + index, so_far.c_str() + sent_bytes)) {
        throw Error(UNITY_CANCELLED, "on_text gave up");
    }
    sent_bytes = so_far.size();
}

}  // namespace unity
