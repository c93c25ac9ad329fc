/* The unity-ggml runtime.
 *
 * A model is immutable, and any number of threads may share one. A context holds threads and
 * scratch memory, and serves one caller at a time. Strings are UTF-8. No call aborts on bad input:
 * it returns a status, and unity_last_error() has the message.
 */
#ifndef UNITY_H
#define UNITY_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(UNITY_BUILDING)
#define UNITY_API __declspec(dllexport)
#elif defined(_WIN32)
#define UNITY_API __declspec(dllimport)
#else
#define UNITY_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct unity_model unity_model;
typedef struct unity_context unity_context;
typedef struct unity_state unity_state;

typedef enum unity_status {
    UNITY_OK = 0,
    UNITY_ERROR_SYSTEM = 1, /* The file cannot be opened, or memory ran out. */
    UNITY_ERROR_FILE = 2,   /* The file is damaged, or not a model that this release runs. */
    UNITY_ERROR_INPUT = 3,  /* An argument is wrong. */
} unity_status;

UNITY_API const char* unity_version(void);

/* Why this thread's last failed call failed. Valid until its next failure. */
UNITY_API const char* unity_last_error(void);

/* ---- Models ---- */

/* Loads a .ggml or GGUF file. GGUF is mapped, so it must not be changed in place while in use. */
UNITY_API unity_status unity_model_load(const char* path, unity_model** model);

/* The weights are released once the model's contexts are freed too. Accepts NULL. */
UNITY_API void unity_model_free(unity_model* model);

/* The layers that unity_forward() runs. The strings belong to the model; NULL if out of range. */
UNITY_API size_t unity_model_num_layers(const unity_model* model);
UNITY_API const char* unity_model_layer_name(const unity_model* model, size_t index);
UNITY_API const char* unity_model_layer_kind(const unity_model* model, size_t index);

typedef enum unity_section { UNITY_HPARAMS = 0, UNITY_LAYER_CONFIG = 1 } unity_section;

typedef enum unity_value_type {
    UNITY_VALUE_BOOL = 0,
    UNITY_VALUE_INTEGER = 1,
    UNITY_VALUE_REAL = 2,
    UNITY_VALUE_TEXT = 3,
} unity_value_type;

typedef struct unity_config_entry {
    const char* key;
    unity_value_type type;
    int64_t integer; /* Holds a boolean too. */
    double real;
    const char* text;
} unity_config_entry;

UNITY_API size_t unity_model_config_size(const unity_model* model, unity_section section);

/* The entry's strings belong to the model. */
UNITY_API unity_status unity_model_config_entry(const unity_model* model, unity_section section,
                                                size_t index, unity_config_entry* entry);

/* ---- Running layers ---- */

/* With `num_threads` 0, uses every core that the process may run on. */
UNITY_API unity_status unity_context_new(const unity_model* model, int32_t num_threads,
                                         unity_context** context);
UNITY_API void unity_context_free(unity_context* context);

/* The keys, values and position of a batch that goes through one layer a few steps at a time. */
UNITY_API unity_status unity_state_new(unity_state** state);
UNITY_API void unity_state_free(unity_state* state);

/* Makes sequence i continue the old sequence order[i]. Sequences may be repeated or dropped. */
UNITY_API unity_status unity_state_reorder(unity_state* state, const int32_t* order, size_t size);

typedef enum unity_dtype { UNITY_FLOAT32 = 0, UNITY_INT32 = 1 } unity_dtype;

/* A contiguous array: features are [batch, time, dim], token ids [batch, time], and 16 kHz samples
 * in [-1, 1] are [batch, samples]. Leading axes may be left out. */
typedef struct unity_array {
    unity_dtype dtype;
    int32_t rank;
    int64_t shape[4];
    const void* data;
    const int32_t* seq_lens; /* The unpadded length of each sequence, or NULL if none is padded. */
} unity_array;

/* Runs the layer `name`. A second input is what attention looks at: keys, or the encoder's output.
 *
 * `state` may be NULL. With one, the first input holds only the new steps, and the second is read
 * on the first call only. `output_name` is NULL for the layer's result; attention also has
 * "attn_weights", "keys" and "values", and "fbank" has "log_mel".
 *
 * The data of `output` belongs to the context, and lasts until the context is next used. */
UNITY_API unity_status unity_forward(unity_context* context, const char* name,
                                     const unity_array* inputs, size_t num_inputs,
                                     unity_state* state, const char* output_name,
                                     unity_array* output);

/* ---- Quantization ---- */

typedef struct unity_encode_stats {
    double largest;       /* The largest magnitude. If it is not finite, encoding stopped there. */
    double error_squares; /* Not finite if a value or a block's scale overflowed f16. */
    double value_squares;
} unity_encode_stats;

/* The size of an encoded row, or 0 if the ggml type is unsupported or its blocks do not fit. */
UNITY_API size_t unity_row_bytes(int32_t ggml_type, int64_t row_size);

/* Encodes rows with ggml's own routines. Thread-safe. */
UNITY_API unity_status unity_encode_rows(int32_t ggml_type, const float* values, int64_t num_rows,
                                         int64_t row_size, void* encoded,
                                         unity_encode_stats* stats);

#ifdef __cplusplus
}
#endif

#endif
