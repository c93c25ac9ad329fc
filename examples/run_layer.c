/* Loads a model file and runs one layer on a ramp of values.
 *
 *     run_layer MODEL                 lists the layers
 *     run_layer MODEL LAYER WIDTH     runs LAYER on 3 positions of WIDTH values
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unity.h>

static unity_status run(const unity_model* model, const char* layer, int64_t width) {
    const int64_t time = 3;
    float* values = malloc(time * width * sizeof(float));
    for (int64_t i = 0; values && i < time * width; ++i) values[i] = (float)(i % 7) / 7;
    const unity_array input = {UNITY_FLOAT32, 3, {1, time, width}, values, NULL};

    unity_context* context;
    unity_result* result = NULL;
    unity_status status = unity_context_new(model, 0, &context);
    if (status == UNITY_OK) status = unity_forward(context, layer, &input, 1, NULL, NULL, &result);
    if (status == UNITY_OK) {
        const unity_array output = *unity_result_array(result, 0);
        int64_t size = 1;
        printf("shape:");
        for (int32_t axis = 0; axis < output.rank; ++axis) {
            printf(" %" PRId64, output.shape[axis]);
            size *= output.shape[axis];
        }
        printf("\nfirst values:");
        for (int64_t i = 0; i < size && i < 8; ++i) printf(" %.6f", ((const float*)output.data)[i]);
        printf("\n");
    }
    unity_result_free(result);
    unity_context_free(context);
    free(values);
    return status;
}

int main(int argc, char** argv) {
    const long width = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    if (argc != 2 && (width < 1 || width > 65536)) {
        fprintf(stderr, "usage: %s MODEL [LAYER WIDTH]\n", argv[0]);
        return 2;
    }
    unity_model* model;
    unity_status status = unity_model_load(argv[1], &model);
    if (status == UNITY_OK && argc == 4) {
        status = run(model, argv[2], width);
    } else {
        for (size_t i = 0; i < unity_model_num_layers(model); ++i) {
            printf("%s %s\n", unity_model_layer_name(model, i), unity_model_layer_kind(model, i));
        }
    }
    if (status != UNITY_OK) fprintf(stderr, "%s\n", unity_last_error());
    unity_model_free(model);
    return status != UNITY_OK;
}
