/* Loads a model from memory, as an app does after a download, and prints the translation of a text
 * one sentence at a time.
 *
 *     from_memory FROM TO TEXT < MODEL
 */
#include <stdio.h>
#include <stdlib.h>
#include <unity.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

/* Returns all of a stream in memory that the caller frees, or NULL on failure. */
static char* read_all(FILE* stream, size_t* size) {
    char* bytes = NULL;
    *size = 0;
    for (size_t capacity = 1 << 20; capacity > *size; capacity *= 2) {
        char* larger = realloc(bytes, capacity);
        if (!larger) break;
        bytes = larger;
        *size += fread(bytes + *size, 1, capacity - *size, stream);
        if (ferror(stream)) break;
        if (feof(stream)) return bytes;
    }
    free(bytes);
    return NULL;
}

static bool print_piece(void* stream, size_t translation, const char* text) {
    (void)translation;
    return fputs(text, stream) >= 0 && fflush(stream) == 0;
}

int main(int argc, char** argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s FROM TO TEXT < MODEL\n", argv[0]);
        return 2;
    }
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY); /* As text, it would lose bytes and end early. */
#endif
    size_t size;
    char* bytes = read_all(stdin, &size);
    if (!bytes) {
        perror("cannot read the model");
        return 1;
    }
    unity_load_options load = {.struct_size = sizeof(load)};
    load.origin = UNITY_FROM_BUFFER;
    load.buffer = bytes;
    load.size_bytes = size;

    unity_model* model = NULL;
    unity_status status = unity_model_open(&load, &model);
    if (!status) status = unity_model_preload(model);
    free(bytes); /* The model now has its own copy of every weight. */

    unity_options options = unity_model_options(model);
    options.src_lang = argv[1];
    options.tgt_lang = argv[2];
    options.on_text = print_piece;
    options.user = stdout;

    unity_context* context = NULL;
    unity_result* result = NULL;
    const char* text = argv[3];
    if (!status) status = unity_context_new(model, 0, &context);
    if (!status) status = unity_translate_text(context, &text, 1, &options, &result);
    if (status) {
        fprintf(stderr, "%s\n", unity_last_error());
    } else {
        putchar('\n');
    }
    unity_result_free(result);
    unity_context_free(context);
    unity_model_free(model);
    return status != UNITY_OK;
}
