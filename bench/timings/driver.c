// The C interface's part of `make timings`: the jobs `model` and `events` of driver.rs.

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

static void time_model(const char *path, const char *rows_path, const char *answers_path) {
    size_t numbers;
    float *rows = read_all(rows_path, sizeof(float), &numbers);
    AttickModel *model;
    AttickStream *stream;
    double start = now();
    check(attick_model_load(path, &model));
    check(attick_stream_new(model, (AttickOptions){0}, &stream));
    double load = now() - start;

    AttickModelInfo info;
    check(attick_model_info(model, &info));
    size_t inputs = info.inputs, outputs = info.outputs, ticks = numbers / inputs / PARTS;
    float *answers = calloc(PARTS * ticks * outputs, sizeof(float));
    start = now();
    check(attick_stream_run(stream, rows, inputs, answers, outputs));
    double first = now() - start, step = INFINITY, run = INFINITY;
    check(attick_stream_run(stream, rows, numbers, answers, PARTS * ticks * outputs));
    for (size_t at = 0; at < PARTS * ticks; at += ticks) {
        start = now();
        check(attick_stream_run(stream, rows + at * inputs, ticks * inputs, answers + at * outputs, ticks * outputs));
        run = fmin(run, (now() - start) / ticks);
    }
    for (size_t at = 0; at < PARTS * ticks; at += ticks) {
        start = now();
        for (size_t tick = at; tick < at + ticks; tick++)
            check(attick_stream_run(stream, rows + tick * inputs, inputs, answers, outputs));
        step = fmin(step, (now() - start) / ticks);
    }
    FILE *file = fopen(answers_path, "wb");
    require(file && fwrite(answers, sizeof(float), PARTS * ticks * outputs, file) && !fclose(file), answers_path);
    printf("{\"load\": %e, \"first\": %e, \"step\": %e, \"run\": %e}\n", load, first, step, run);
}

static void time_events(const char *path, size_t symbols, const char *events_path) {
    size_t count, ticks = 0;
    AttickEvent *events = read_all(events_path, sizeof *events, &count);
    AttickModel *model;
    AttickConfig config;
    AttickEngine *engine;
    AttickControl *control;
    check(attick_model_load(path, &model));
    check(attick_config_default(&config, sizeof config));
    config.max_symbols = symbols;
    check(attick_engine_new(model, &config, &engine));
    check(attick_engine_control(engine, &control));
    for (uint32_t symbol = 0, id; symbol < symbols; symbol++) {
        char name[16];
        snprintf(name, sizeof name, "SIM%" PRIu32, symbol);
        check(attick_control_add_symbol(control, name, &id));
    }
    for (size_t at = 0; at < count / 2; at++) check(attick_engine_on_event(engine, &events[at]));
    double start = now();
    for (size_t at = count / 2; at < count; at++) {
        check(attick_engine_on_event(engine, &events[at]));
        ticks += !events[at].more;
    }
    double tick = (now() - start) / ticks;
    AttickCounters counters;
    check(attick_control_counters(control, &counters, sizeof counters));
    uint64_t answers = counters.ticks[ATTICK_STATUS_OK] + counters.ticks[ATTICK_STATUS_WARMING];
    printf("{\"tick\": %e, \"answers\": %" PRIu64 "}\n", tick, answers);
}

int main(int count, char **arguments) {
    require(count == 5, "`make timings` runs this program");
    if (strcmp(arguments[1], "model") == 0) time_model(arguments[2], arguments[3], arguments[4]);
    else time_events(arguments[2], strtoul(arguments[3], NULL, 10), arguments[4]);
}
