#include "api/options.h"
#include "compute/cpu/thread_pool.h"
#include "file/checksums.h"

using namespace unity;

namespace {

thread_local std::string last_error;

// Threads for one pass over a file. They start only if there is enough of it to repay them.
Share reading_threads() {
    constexpr int max_readers = 8;  // About this many use all that memory can deliver.
    constexpr int64_t min_shared_chunks = (4 << 20) / TensorData::chunk_bytes;
    const auto pool = std::make_shared<ThreadPool>(std::min(available_cores(), max_readers));
    return [pool](int64_t count, const std::function<void(int64_t)>& task) {
        if (count >= min_shared_chunks) {
            return pool->run(count, [&](int64_t number, int) { task(number); });
        }
        for (int64_t number = 0; number < count; ++number) task(number);
    };
}

FileOrigin origin_of(const unity_load_options& options) {
    check_range<int32_t>("origin", options.origin, UNITY_FROM_PATH, UNITY_FROM_BUFFER);
    FileOrigin origin{"the buffer", nullptr, -1, options.offset_bytes, options.size_bytes};
    if (options.origin == UNITY_FROM_BUFFER) {
        origin.buffer = static_cast<const char*>(required(options.buffer, "buffer"));
        if (!options.size_bytes) bad_input("a buffer needs `size_bytes`");
    } else if (options.origin == UNITY_FROM_DESCRIPTOR) {
        check_range("descriptor", options.descriptor, 0, INT32_MAX);
        origin.descriptor = options.descriptor;
        origin.name = concat("descriptor ", options.descriptor);
    } else {
        origin.name = required(options.path, "path");
    }
    return origin;
}

std::optional<GivenVocabulary> copy_of(const unity_vocabulary* given) {
    if (!given) return std::nullopt;
    GivenVocabulary copy;
    for (const std::string_view piece : views_of(given->pieces, given->num_tokens, "pieces")) {
        copy.pieces.append(piece) += '\0';
    }
    if (given->num_tokens) copy.pieces.pop_back();
    copy.types.assign(required(given->types, "types"), given->num_tokens);
    copy.merges = required(given->merges, "merges");
    if (given->pipeline_bytes)
        copy.pipeline.assign(required(given->pipeline, "pipeline"), given->pipeline_bytes);
    return copy;
}

const Config* find_section(const unity_model* model, unity_section section) {
    if (!model) return nullptr;
    const ModelFile& file = model->loaded->model.file();
    if (section == UNITY_HPARAMS) return &file.hparams;
    if (section == UNITY_LAYER_CONFIG) return &file.layer_config;
    if (section == UNITY_PROTOCOL) return &file.protocol;
    return section == UNITY_GENERATION ? &file.generation : nullptr;
}

const Network::Entry* find_entry(const unity_model* model, size_t index) {
    return index < unity_model_num_layers(model) ? &model->loaded->model.entries()[index] : nullptr;
}

}  // namespace

unity_status unity::set_last_error(unity_status status, const char* message) noexcept {
    try {
        last_error = message;
    } catch (const std::bad_alloc&) {
        last_error.clear();
    }
    return status;
}

const char* unity_version(void) {
    return UNITY_VERSION;
}

const char* unity_last_error(void) {
    return last_error.c_str();
}

unity_status unity_model_open(const unity_load_options* given, unity_model** model) {
    return guarded([&] {
        *required(model, "model") = nullptr;
        const unity_load_options options = completed(required(given, "options"), nullptr);
        const FileOrigin origin = origin_of(options);
        silence_ggml();
        const std::vector<Device> devices = devices_named(options.device ? options.device : "cpu");
        const auto load = [&] {
            return std::make_shared<const LoadedModel>(origin, devices, reading_threads(),
                                                       copy_of(options.vocabulary));
        };
        *model = new unity_model{within(origin.name, load)};
    });
}

unity_status unity_model_check(const unity_model* model, bool* has_checksums) {
    return guarded([&] {
        const ModelFile& file = required(model, "model")->loaded->model.file();
        *required(has_checksums, "has_checksums") = has_all_checksums(file);
        const Share share = reading_threads();
        for (const Part& part : file.parts) {
            within(part.origin.name, [&] { check_checksums(part, Survey(part, share)); });
        }
    });
}

unity_status unity_model_preload(const unity_model* model) {
    return guarded([&] { required(model, "model")->loaded->model.preload(reading_threads()); });
}

void unity_model_free(unity_model* model) {
    delete model;
}

size_t unity_model_num_layers(const unity_model* model) {
    return model ? model->loaded->model.entries().size() : 0;
}

const char* unity_model_layer_name(const unity_model* model, size_t index) {
    const Network::Entry* entry = find_entry(model, index);
    return entry ? entry->name.c_str() : nullptr;
}

const char* unity_model_layer_kind(const unity_model* model, size_t index) {
    const Network::Entry* entry = find_entry(model, index);
    return entry ? entry->kind.c_str() : nullptr;
}

size_t unity_model_config_size(const unity_model* model, unity_section section) {
    const Config* config = find_section(model, section);
    return config ? config->entries().size() : 0;
}

unity_status unity_model_config_entry(const unity_model* model, unity_section section, size_t index,
                                      unity_config_entry* entry) {
    return guarded([&] {
        if (index >= unity_model_config_size(model, section))
            bad_input("there is no entry ", index);
        const auto& [key, value] = find_section(model, section)->entries()[index];
        // `Value` lists its alternatives in the order of `unity_value_type`.
        *required(entry, "entry") = {key.c_str(), static_cast<unity_value_type>(value.index()), 0,
                                     0, nullptr};
        if (const auto* flag = std::get_if<bool>(&value)) entry->integer = *flag;
        if (const auto* integer = std::get_if<int64_t>(&value)) entry->integer = *integer;
        if (const auto* real = std::get_if<double>(&value)) entry->real = *real;
        if (const auto* text = std::get_if<std::string>(&value)) entry->text = text->c_str();
    });
}
