/* Loads a model from a stretch of a file, and translates a sentence.
 *
 *     loading_program ORIGIN FILE OFFSET SIZE [AFTERWARDS]
 *
 * For a buffer, AFTERWARDS is "wipe", or "preload" to preload and then take the memory away.
 */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unity.h>

static void check(unity_status status) {
    if (!status) return;
    fprintf(stderr, "%s\n", unity_last_error());
    exit(status);
}

int main(int argc, char** argv) {
    if (argc < 5) return 99;
    unity_load_options load = {.struct_size = sizeof(load)};
    load.offset_bytes = strtoull(argv[3], NULL, 10);
    load.size_bytes = strtoull(argv[4], NULL, 10);
    const int file = open(argv[2], O_RDONLY);
    const off_t size = lseek(file, 0, SEEK_END);
    char* bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    if (strcmp(argv[1], "path") == 0) {
        load.path = argv[2];
    } else if (strcmp(argv[1], "descriptor") == 0) {
        load.origin = UNITY_FROM_DESCRIPTOR;
        load.descriptor = file;
    } else {
        load.origin = UNITY_FROM_BUFFER;
        load.buffer = bytes;
    }
    unity_model* model;
    check(unity_model_open(&load, &model));
    if (lseek(file, 0, SEEK_CUR) != size || close(file)) return 98;

    if (argc > 5 && strcmp(argv[5], "wipe") == 0) memset(bytes, 0, size);
    if (argc > 5 && strcmp(argv[5], "preload") == 0) {
        check(unity_model_preload(model));
        if (mprotect(bytes, size, PROT_NONE)) return 97;
    }
    unity_context* context;
    check(unity_context_new(model, 1, &context));
    unity_options options = unity_model_options(model);
    options.tgt_lang = "fra";
    const char* text = "Three blue birds sing.";
    unity_result* result;
    check(unity_translate_text(context, &text, 1, &options, &result));
    printf("%s %.9g\n", unity_result_get(result, 0)->text, unity_result_get(result, 0)->score);
    unity_result_free(result);
    unity_context_free(context);
    unity_model_free(model);
    return 0;
}
