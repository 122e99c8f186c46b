// The C interface's part of `make timings`: the jobs `model`, `engine` and `ring` of rust/main.rs.

#include <attick.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PARTS = 16 };

static void require(int holds, const char *problem) {
    if (!holds) {
        fprintf(stderr, "driver: %s\n", problem);
        exit(1);
    }
}

static void check(AttickCode code) {
    if (code < 0) require(0, attick_last_error());
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void *read_all(const char *path, size_t item_bytes, size_t *count) {
    FILE *file = fopen(path, "rb");
    require(file && !fseek(file, 0, SEEK_END), path);
    *count = ftell(file) / item_bytes;
    rewind(file);
    void *items = calloc(*count, item_bytes);
    require(items && fread(items, item_bytes, *count, file) == *count, path);
    fclose(file);
    return items;
}

static void time_model(const char *path, const char *precision, const char *rows_path, const char *answers_path) {
    size_t numbers;
    float *rows = read_all(rows_path, sizeof(float), &numbers);
    AttickModel *model;
    AttickStream *stream;
    AttickOptions options = {.half = strcmp(precision, "half") == 0, .int8 = strcmp(precision, "int8") == 0};
    double start = now();
    check(attick_model_load(path, &model));
    check(attick_stream_new(model, options, &stream));
    double load = now() - start;

    AttickModelInfo info;
    check(attick_model_info(model, &info));
    size_t inputs = info.inputs;
    size_t outputs = info.outputs;
    size_t ticks = numbers / inputs / PARTS;
    float *answers = calloc(PARTS * ticks * outputs, sizeof(float));
    start = now();
    check(attick_stream_run(stream, rows, inputs, answers, outputs));
    double first = now() - start;
    double step = INFINITY;
    double run = INFINITY;
    check(attick_stream_run(stream, rows, numbers, answers, PARTS * ticks * outputs));
    for (size_t at = 0; at < PARTS * ticks; at += ticks) {
        start = now();
        float *own_answers = answers + at * outputs;
        check(attick_stream_run(stream, rows + at * inputs, ticks * inputs, own_answers, ticks * outputs));
        run = fmin(run, (now() - start) / ticks);
    }
    for (size_t at = 0; at < PARTS * ticks; at += ticks) {
        start = now();
        for (size_t tick = at; tick < at + ticks; tick++)
            check(attick_stream_run(stream, rows + tick * inputs, inputs, answers, outputs));
        step = fmin(step, (now() - start) / ticks);
    }
    FILE *file = fopen(answers_path, "wb");
    require(file && fwrite(answers, sizeof(float), PARTS * ticks * outputs, file), answers_path);
    require(!fclose(file), answers_path);
    printf("{\"load\": %e, \"first\": %e, \"step\": %e, \"run\": %e}\n", load, first, step, run);
}

typedef struct {
    const char *model_path;
    AttickModel *model;
    AttickConfig config;
    AttickEngine *engine;
    AttickControl *control;
    // Null where the inputs are events.
    AttickDecoder *decoder;
} Gateway;

static void start_engine(Gateway *gateway, size_t models) {
    check(attick_engine_new(gateway->model, &gateway->config, &gateway->engine));
    check(attick_engine_control(gateway->engine, &gateway->control));
    for (size_t served = 1; served < models; served++) {
        AttickControl *added;
        check(attick_control_add_model(gateway->control, gateway->model, NULL, &added));
        attick_control_free(added);
    }
    for (uint32_t symbol = 0, id; symbol < gateway->config.max_symbols; symbol++) {
        char name[16] = "SIM";
        if (symbol > 0) snprintf(name, sizeof name, "SIM%" PRIu32, symbol);
        check(attick_control_add_symbol(gateway->control, name, &id));
    }
}

static void stop_engine(Gateway *gateway) {
    attick_decoder_free(gateway->decoder);
    attick_control_free(gateway->control);
    attick_engine_free(gateway->engine);
}

// Hands in events, or pieces that each follow their length, until it has passed `end`. Gives where it stopped.
static const uint8_t *hand_in(const Gateway *gateway, const uint8_t *at, const uint8_t *end) {
    while (at < end) {
        if (gateway->decoder) {
            uint32_t length;
            memcpy(&length, at, sizeof length);
            check(attick_engine_on_bytes(gateway->engine, gateway->decoder, at + sizeof length, length, 0));
            at += sizeof length + length;
        } else {
            check(attick_engine_on_event(gateway->engine, (const AttickEvent *)at));
            at += sizeof(AttickEvent);
        }
    }
    return at;
}

static uint64_t all_ticks(const Gateway *gateway) {
    AttickCounters counters;
    check(attick_control_counters(gateway->control, &counters, sizeof counters));
    uint64_t ticks = 0;
    for (size_t status = 0; status < sizeof counters.ticks / sizeof *counters.ticks; status++)
        ticks += counters.ticks[status];
    return ticks;
}

// The first half of the inputs is not timed: it fills the books and the streams.
static void time_ticks(const Gateway *gateway, const char *inputs_path) {
    size_t length;
    const uint8_t *inputs = read_all(inputs_path, 1, &length);
    const uint8_t *middle = hand_in(gateway, inputs, inputs + length / 2);
    uint64_t early_ticks = all_ticks(gateway);
    double start = now();
    hand_in(gateway, middle, inputs + length);
    double seconds = now() - start;
    printf(", \"tick\": %e", seconds / (all_ticks(gateway) - early_ticks));

    AttickSubscriber *subscriber;
    AttickPrediction newest = {0};
    check(attick_control_subscribe(gateway->control, &subscriber));
    check(attick_subscriber_newest(subscriber, 0, &newest));
    require(newest.output_count > 0, "the first symbol has no answer");
    printf(", \"sequence\": %" PRIu64 ", \"answer\": %.9e", newest.sequence, newest.outputs[0]);
    attick_subscriber_free(subscriber);
}

static void time_checkpoint(Gateway *gateway, const char *file) {
    double start = now();
    check(attick_engine_checkpoint(gateway->engine, file));
    printf(", \"checkpoint\": %e", now() - start);

    AttickModel *next;
    start = now();
    check(attick_model_load(gateway->model_path, &next));
    check(attick_control_swap(gateway->control, next));
    printf(", \"swap\": %e", now() - start);

    stop_engine(gateway);
    const AttickModel *models[] = {gateway->model};
    start = now();
    check(attick_engine_resume(models, 1, &gateway->config, file, &gateway->engine));
    printf(", \"resume\": %e", now() - start);
}

static void time_recovery(Gateway *gateway) {
    stop_engine(gateway);
    const AttickModel *models[] = {gateway->model};
    double start = now();
    check(attick_engine_recover(models, 1, &gateway->config, NULL, &gateway->engine));
    printf(", \"recover\": %e", now() - start);
    attick_engine_free(gateway->engine);
}

// The journal and the checkpoint are empty for none.
static void time_engine(const char *model, size_t symbols, const char *format, const char *inputs,
                        size_t models, const char *journal, const char *checkpoint) {
    Gateway gateway = {.model_path = model};
    check(attick_model_load(model, &gateway.model));
    check(attick_config_default(&gateway.config, sizeof gateway.config));
    gateway.config.max_symbols = symbols;
    gateway.config.journal = *journal ? journal : NULL;
    double start = now();
    start_engine(&gateway, models);
    printf("{\"start\": %e", now() - start);
    if (strcmp(format, "events") != 0) check(attick_decoder_new(gateway.control, format, &gateway.decoder));
    time_ticks(&gateway, inputs);
    if (*checkpoint) time_checkpoint(&gateway, checkpoint);
    else if (*journal) time_recovery(&gateway);
    puts("}");
}

static void time_ring(const char *path) {
    AttickSubscriber *subscriber;
    check(attick_subscriber_open(path, &subscriber));
    check(attick_subscriber_rewind(subscriber));
    AttickPrediction prediction;
    uint64_t missed;
    uint64_t count = 0;
    double start = now();
    while (attick_subscriber_poll(subscriber, &prediction, &missed) == ATTICK_OK) count++;
    printf("{\"seconds\": %e, \"count\": %" PRIu64 "}\n", now() - start, count);
}

int main(int count, char **given) {
    if (count == 6 && strcmp(given[1], "model") == 0)
        time_model(given[2], given[3], given[4], given[5]);
    else if (count == 9 && strcmp(given[1], "engine") == 0)
        time_engine(given[2], atol(given[3]), given[4], given[5], atol(given[6]), given[7], given[8]);
    else if (count == 3 && strcmp(given[1], "ring") == 0)
        time_ring(given[2]);
    else
        require(0, "`make timings` runs this program");
}
