// What the C API's handles point to, and the guard that keeps exceptions inside the library.
#pragma once

#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "compute/cpu/cpu_executor.h"
#include "compute/ggml/device_executor.h"
#include "model/network.h"
#include "tasks/generate/generate.h"
#include "tasks/translate/translator.h"
#include "unity.h"

namespace unity {

constexpr int max_threads = 512;

// A vocabulary that a caller gave in place of the file's.
struct GivenVocabulary {
    std::string pieces, merges, types, pipeline;
};

class LoadedModel {
  public:
    LoadedModel(const std::string& path, const std::vector<Device>& devices, const Share& share)
        : model(path, devices, share) {}

    std::unique_ptr<Executor> make_executor(int num_threads) const {
        check_range("the number of threads", num_threads, 0, max_threads);
        if (model.device().handle) return make_device_executor(model.device());
        return make_cpu_executor(num_threads);
    }

    // Returns the lexicon. It is built on first use, because running layers needs no tokenizer.
    const Lexicon& lexicon() const {
        const std::lock_guard lock(mutex_);
        if (!lexicon_) lexicon_.emplace(model.file(), model.file().vocabulary);
        return *lexicon_;
    }

    void set_vocabulary(GivenVocabulary vocabulary) const {
        const std::lock_guard lock(mutex_);
        if (lexicon_) bad_input("the model's own vocabulary is in use already");
        if (!model.is_language_model()) bad_input("only a language model takes another vocabulary");
        given_ = std::move(vocabulary);
        lexicon_.emplace(
            model.file(),
            StoredVocabulary{given_.pieces, {}, {}, given_.merges, given_.types, given_.pipeline});
    }

    const Network model;

  private:
    mutable std::mutex mutex_;
    mutable GivenVocabulary given_;
    mutable std::optional<Lexicon> lexicon_;
};

}  // namespace unity

struct unity_model {
    std::shared_ptr<const unity::LoadedModel> loaded;
};

struct unity_context {
    unity_context(std::shared_ptr<const unity::LoadedModel> model, int num_threads)
        : loaded(std::move(model)), executor(loaded->make_executor(num_threads)) {}

    // Recursive, because a callback may tokenize with the context that called it.
    std::recursive_mutex in_use;
    std::shared_ptr<const unity::LoadedModel> loaded;
    std::unique_ptr<unity::Executor> executor;
    // The outputs of the last call point into these.
    std::vector<int32_t> output_ids;
    std::string output_text;
    std::vector<float> output_samples;
    std::vector<unity::Generation> generations;
    std::vector<unity_generation> generation_views;
    std::shared_ptr<void> corpus_results;  // Scores or embeddings.
};

namespace unity {

unity_status set_last_error(unity_status status, const char* message) noexcept;

// Runs `body`, and returns its status. An exception becomes a status and this thread's last error.
template <class Body>
unity_status guarded(const Body& body) noexcept {
    prepare_thread_for_exceptions();
    try {
        body();
        return UNITY_OK;
    } catch (const Error& error) {
        return set_last_error(error.status, error.what());
    } catch (const std::bad_alloc&) {
        return set_last_error(UNITY_ERROR_SYSTEM, "out of memory");
    } catch (const std::exception& error) {
        return set_last_error(UNITY_ERROR_SYSTEM, error.what());
    }
}

// Returns `pointer`, or throws a message that names the argument if it is null.
template <class T>
T* required(T* pointer, const char* name) {
    if (!pointer) bad_input("`", name, "` must not be NULL");
    return pointer;
}

inline std::vector<std::string_view> views_of(const char* const* texts, size_t num_texts) {
    std::vector<std::string_view> views;
    for (size_t i = 0; i < num_texts; ++i) {
        views.emplace_back(required(required(texts, "texts")[i], "texts[i]"));
    }
    return views;
}

// Returns a copy of `options` or, if that is null, the options of the context's model.
inline unity_options or_default(const unity_options* options, const unity_context& context) {
    const unity_model model{context.loaded};
    return options ? *options : unity_model_options(&model);
}

// Returns a lock that keeps other threads out of a context or a state. Throws if another thread is
// using it already.
template <class Handle>
std::unique_lock<std::recursive_mutex> claim(Handle* handle, const char* name) {
    std::unique_lock lock(required(handle, name)->in_use, std::try_to_lock);
    if (!lock) bad_input("another thread is using this ", name, "; give each thread its own");
    return lock;
}

}  // namespace unity
