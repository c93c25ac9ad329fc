// What the C API's handles point to, and the guard that keeps exceptions inside the library.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "compute/cpu/cpu_executor.h"
#include "compute/ggml/device_executor.h"
#include "layers/transformer.h"
#include "tasks/engine.h"
#include "unity.h"

namespace unity {

constexpr int max_threads = 512;

// A vocabulary that a caller gave in place of the file's.
struct GivenVocabulary {
    std::string pieces, merges, types, pipeline;
};

class LoadedModel {
  public:
    LoadedModel(const FileOrigin& origin, const std::vector<Device>& devices, const Share& share,
                std::optional<GivenVocabulary> vocabulary)
        : model(origin, devices, share), given_(std::move(vocabulary)) {
        if (!given_) return;
        if (!model.is_language_model()) bad_input("only a language model takes another vocabulary");
        lexicon_.emplace(
            model.file(),
            StoredVocabulary{
                given_->pieces, {}, {}, given_->merges, given_->types, given_->pipeline});
    }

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

    // Returns it for a job on text. A file with no text encoder is told so, since a message about
    // its vocabulary would mislead.
    const Lexicon& lexicon_to(const char* job) const {
        check_reads_text(model);
        model.needed<Stack>("text_encoder", job);
        return lexicon();
    }

    const Network model;

  private:
    mutable std::mutex mutex_;
    const std::optional<GivenVocabulary> given_;
    mutable std::optional<Lexicon> lexicon_;
};

}  // namespace unity

struct unity_model {
    std::shared_ptr<const unity::LoadedModel> loaded;
};

struct unity_context {
    unity_context(std::shared_ptr<const unity::LoadedModel> model, int num_threads)
        : loaded(std::move(model)), executor(loaded->make_executor(num_threads)) {}

    unity::Engine engine() const { return {loaded->model, loaded->lexicon(), *executor}; }

    std::atomic<bool> in_use = false;
    std::shared_ptr<const unity::LoadedModel> loaded;
    std::unique_ptr<unity::Executor> executor;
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
    } catch (const std::length_error&) {  // A container has outgrown a 32-bit address space.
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

inline std::vector<std::string_view> views_of(const char* const* texts, size_t num_texts,
                                              const char* name) {
    std::vector<std::string_view> views;
    for (size_t i = 0; i < num_texts; ++i) {
        if (!required(texts, name)[i]) bad_input("`", name, "[", i, "]` must not be NULL");
        views.emplace_back(texts[i]);
    }
    return views;
}

// Keeps other callers out of a context or a state. Throws if one is using it already.
class Claim {
  public:
    template <class Handle>
    Claim(Handle* handle, const char* name) : in_use_(required(handle, name)->in_use) {
        if (!in_use_.exchange(true)) return;
        bad_input("another thread is using this ", name, ", or a callback is; give each its own");
    }
    Claim(const Claim&) = delete;
    ~Claim() { in_use_ = false; }

  private:
    std::atomic<bool>& in_use_;
};

}  // namespace unity
