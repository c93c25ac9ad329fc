// Lets the tests call a build that runs under qemu or Node. Each line of the input is a request,
// and gets one line in answer. Arrays are passed as files in the current folder.
#include <unity.h>
#include <unity_quantize.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {

unity_model* model;
unity_context* context;
std::map<std::string, unity_state*> states;

void check(unity_status status) {
    if (status == UNITY_OK) return;
    std::cerr << unity_last_error() << '\n';
    std::exit(1);
}

std::string read_file(const std::string& name) {
    std::ifstream file(name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

void write_output(const void* data, size_t size_bytes) {
    std::ofstream("output", std::ios::binary).write(static_cast<const char*>(data), size_bytes);
}

// "-" stands for no text.
const char* or_null(const std::string& word) {
    return word == "-" ? nullptr : word.c_str();
}

// PATH
void load(std::istream& request) {
    std::string path;
    request >> path;
    unity_model_free(model);
    check(unity_model_load(path.c_str(), &model));
    unity_context_free(context);
    check(unity_context_new(model, 0, &context));
    std::cout << unity_context_kernels(context);
}

// LAYER STATE OUTPUT, and for each input: DTYPE RANK EXTENT...
void forward(std::istream& request) {
    std::string layer, state, output_name, values[2], lens[2];
    request >> layer >> state >> output_name;
    unity_array inputs[2] = {};
    size_t count = 0;
    for (int dtype; count < 2 && request >> dtype; ++count) {
        unity_array& input = inputs[count];
        input.dtype = static_cast<unity_dtype>(dtype);
        request >> input.rank;
        for (int axis = 0; axis < input.rank; ++axis) request >> input.shape[axis];
        values[count] = read_file("input" + std::to_string(count));
        lens[count] = read_file("lens" + std::to_string(count));
        input.data = values[count].data();
        if (!lens[count].empty()) input.seq_lens = reinterpret_cast<int32_t*>(lens[count].data());
    }
    if (or_null(state) && !states[state]) check(unity_state_new(&states[state]));
    unity_result* result;
    check(unity_forward(context, or_null(layer) ? layer.c_str() : "", inputs, count, states[state],
                        or_null(output_name), &result));
    const unity_array& output = *unity_result_array(result, 0);
    size_t size = 1;
    for (int axis = 0; axis < output.rank; ++axis) {
        std::cout << output.shape[axis] << ' ';
        size *= output.shape[axis];
    }
    write_output(output.data, size * sizeof(float));
    unity_result_free(result);
}

// SOURCE_LANGUAGE TARGET_LANGUAGE BEAM_SIZE. The source's language is "-" for samples.
void translate(std::istream& request) {
    unity_options options = unity_model_options(nullptr);
    std::string from, to;
    request >> from >> to >> options.beam_size;
    options.src_lang = or_null(from);
    options.tgt_lang = to.c_str();
    options.n_best = options.beam_size;
    options.raw = true;
    const std::string input = read_file("input0");
    const char* text = input.c_str();
    unity_result* result;
    if (options.src_lang) {
        check(unity_translate_text(context, &text, 1, &options, &result));
    } else {
        const auto* samples = reinterpret_cast<const float*>(text);
        check(unity_translate_audio(context, samples, input.size() / 4, &options, &result));
    }
    const unity_segment& segment = unity_result_get(result, 0)->segments[0];
    for (size_t i = 0; i < segment.num_hypotheses; ++i) {
        const unity_hypothesis& each = segment.hypotheses[i];
        std::cout << each.text << '|' << each.score << '|';
        for (size_t t = 0; t < each.num_tokens; ++t) std::cout << each.tokens[t] << ' ';
        std::cout << '|';
        for (size_t t = 0; t < each.num_tokens; ++t) std::cout << each.step_scores[t] << ' ';
        std::cout << '\t';
    }
    unity_result_free(result);
}

// IS_TEXT TARGET_LANGUAGE
void whole_text(std::istream& request) {
    bool is_text;
    std::string to;
    request >> is_text >> to;
    unity_options options = unity_model_options(model);
    options.tgt_lang = or_null(to);
    const std::string input = read_file("input0");
    const char* text = input.c_str();
    const auto* samples = reinterpret_cast<const float*>(text);
    unity_result* result;
    const unity_status status =
        is_text ? unity_translate_text(context, &text, 1, &options, &result)
                : unity_translate_audio(context, samples, input.size() / 4, &options, &result);
    const std::string found = status ? unity_last_error() : unity_result_get(result, 0)->text;
    write_output(found.data(), found.size());
    unity_result_free(result);
}

// TYPE ROWS COLUMNS
void encode(std::istream& request) {
    int64_t type, num_rows, row_size;
    request >> type >> num_rows >> row_size;
    const std::string input = read_file("input0");
    std::vector<char> encoded(num_rows * unity_row_bytes(type, row_size));
    unity_encode_stats stats;
    check(unity_encode_rows(type, reinterpret_cast<const float*>(input.data()), num_rows, row_size,
                            encoded.data(), &stats));
    write_output(encoded.data(), encoded.size());
}

}  // namespace

int main() {
    const std::map<std::string, void (*)(std::istream&)> commands = {{"load", load},
                                                                     {"forward", forward},
                                                                     {"translate", translate},
                                                                     {"whole_text", whole_text},
                                                                     {"encode", encode}};
    for (std::string line, command; std::getline(std::cin, line);) {
        std::istringstream request(line);
        request >> command;
        commands.at(command)(request);
        std::cout << std::endl;
    }
}
