// The C interface as C sees it: struct layouts, bad arguments, and one use of everything.

#include <math.h>

#include "check.h"

#define NULL_REFUSED(call) FAILS(ARGUMENT, call, "is null")
#define AT(type, field, offset) _Static_assert(offsetof(type, field) == offset, #type "." #field)
#define SIZE(type, bytes) _Static_assert(sizeof(type) == bytes, #type)

// An offset that changes breaks every program built against an earlier header. A size that grows does not, if
// the earlier one stays among those that the library takes.
SIZE(ATTICK_PRICE_SCALE, 8); SIZE(AttickCode, 4); SIZE(AttickWriter, 1);
SIZE(AttickEvent, 48);
AT(AttickEvent, time_ns, 0); AT(AttickEvent, order_id, 8); AT(AttickEvent, new_order_id, 16);
AT(AttickEvent, price, 24); AT(AttickEvent, size, 32); AT(AttickEvent, symbol, 40);
AT(AttickEvent, kind, 44); AT(AttickEvent, side, 45); AT(AttickEvent, more, 46);
SIZE(AttickPrediction, 112);
AT(AttickPrediction, sequence, 0); AT(AttickPrediction, time_ns, 8); AT(AttickPrediction, published_ns, 16);
AT(AttickPrediction, model_version, 24); AT(AttickPrediction, outputs, 32);
AT(AttickPrediction, output_count, 40);
AT(AttickPrediction, symbol, 48); AT(AttickPrediction, status, 52); AT(AttickPrediction, received_ns, 56);
AT(AttickPrediction, tag, 64); AT(AttickPrediction, run, 72); AT(AttickPrediction, bid_price, 80);
AT(AttickPrediction, bid_size, 88); AT(AttickPrediction, ask_price, 96); AT(AttickPrediction, ask_size, 104);
SIZE(AttickOptions, 8);
AT(AttickOptions, threads, 0); AT(AttickOptions, device, 4); AT(AttickOptions, half, 5);
AT(AttickOptions, int8, 6);
SIZE(AttickModelInfo, 56);
AT(AttickModelInfo, inputs, 0); AT(AttickModelInfo, outputs, 8); AT(AttickModelInfo, statics, 16);
AT(AttickModelInfo, window, 24); AT(AttickModelInfo, version, 32); AT(AttickModelInfo, warm_up, 40);
AT(AttickModelInfo, takes_events, 48); AT(AttickModelInfo, levels_needed, 52);
SIZE(AttickConfig, 136);
AT(AttickConfig, struct_size, 0); AT(AttickConfig, max_symbols, 8); AT(AttickConfig, max_orders, 16);
AT(AttickConfig, max_levels, 24); AT(AttickConfig, ring_capacity, 32); AT(AttickConfig, publish, 40);
AT(AttickConfig, worker_cores, 48); AT(AttickConfig, worker_count, 56); AT(AttickConfig, queue_capacity, 64);
AT(AttickConfig, max_batch, 72); AT(AttickConfig, shadow_pause_ns, 80);
AT(AttickConfig, shadow_tolerance, 88);
AT(AttickConfig, shadow_core, 96); AT(AttickConfig, options, 100); AT(AttickConfig, shadow, 108);
AT(AttickConfig, newest_only, 109); AT(AttickConfig, work_ahead, 110); AT(AttickConfig, feed_levels, 112);
AT(AttickConfig, journal, 120); AT(AttickConfig, prefault, 128);
SIZE(AttickCounters, 224);
AT(AttickCounters, ticks, 0); AT(AttickCounters, refused_events, 88); AT(AttickCounters, queue_full, 96);
AT(AttickCounters, unknown_orders, 104); AT(AttickCounters, duplicate_orders, 112);
AT(AttickCounters, oversized_reductions, 120); AT(AttickCounters, gaps, 128);
AT(AttickCounters, crossed_books, 136);
AT(AttickCounters, time_reversals, 144); AT(AttickCounters, shadow_checked, 152);
AT(AttickCounters, shadow_disagreements, 160); AT(AttickCounters, p50_ns, 168);
AT(AttickCounters, p99_ns, 176);
AT(AttickCounters, p999_ns, 184); AT(AttickCounters, max_ns, 192); AT(AttickCounters, mid_jumps, 200);
AT(AttickCounters, journal_lost_records, 208); AT(AttickCounters, journal_write_errors, 216);
SIZE(AttickLevel, 16); AT(AttickLevel, price, 0); AT(AttickLevel, size, 8);

enum { ROOM = 64 };

static AttickModel *model;
static AttickModelInfo info;
static float row[2 * ROOM];

static void test_models(void) {
    AttickModel *other = model;
    char name[ROOM];
    FAILS(MODEL, attick_model_load("absent.safetensors", &other), "absent.safetensors");
    CHECK(other == NULL);
    FAILS(MODEL, attick_model_from_bytes((const uint8_t *)"rubbish", 7, &other), "expected");
    FAILS(ARGUMENT, attick_model_from_bytes((const uint8_t *)"rubbish", SIZE_MAX, &other), "impossible");
    NULL_REFUSED(attick_model_load(NULL, &other));
    NULL_REFUSED(attick_model_load("x", NULL));
    NULL_REFUSED(attick_model_from_bytes(NULL, 7, &other));
    NULL_REFUSED(attick_model_embedded(NULL));
    NULL_REFUSED(attick_model_info(NULL, &info));
    NULL_REFUSED(attick_model_info(model, NULL));
    NULL_REFUSED(attick_model_output_name(NULL, 0, name, sizeof name));
    NULL_REFUSED(attick_model_output_name(model, 0, NULL, sizeof name));
    FAILS(ARGUMENT, attick_model_output_name(model, info.outputs, name, sizeof name),
        "expected an output below");
    OK(attick_model_output_name(model, 0, name, sizeof name));
    FAILS(ARGUMENT, attick_model_output_name(model, 0, name, strlen(name)), "expected room");
    CHECK(!strcmp(attick_status_name(ATTICK_STATUS_ONE_SIDED), "one_sided"));
    CHECK(!strcmp(attick_version(), ATTICK_VERSION));
    OK(attick_model_input_name(model, info.inputs - 1, name, sizeof name));
    FAILS(ARGUMENT, attick_model_input_name(model, info.inputs, name, sizeof name),
        "expected an input below");
    char metadata[4096];
    OK(attick_model_metadata(model, metadata, sizeof metadata));
    CHECK(metadata[0] == '{');
    FAILS(ARGUMENT, attick_model_info_sized(model, &info, sizeof info + 8), "newer libattick");
    CHECK(!strcmp(attick_status_name(200), "unknown"));
}

static void test_streams(void) {
    AttickStream *stream;
    AttickState *saved;
    float first[ROOM], second[ROOM], again[ROOM];
    size_t inputs = info.inputs, outputs = info.outputs, bytes = outputs * sizeof(float);
    FAILS(ARGUMENT, attick_stream_new(model, (AttickOptions){.device = 9}, &stream), "AttickDevice");
    FAILS(ARGUMENT, attick_stream_new(model, (AttickOptions){.int8 = 7}, &stream), "int8");
    OK(attick_stream_new(model, (AttickOptions){.int8 = 1}, &stream));
    OK(attick_stream_run(stream, row, inputs, again, outputs));
    attick_stream_free(stream);
    NULL_REFUSED(attick_stream_new(NULL, (AttickOptions){0}, &stream));
    OK(attick_stream_new(model, (AttickOptions){0}, &stream));
    NULL_REFUSED(attick_stream_run(NULL, row, inputs, first, outputs));
    NULL_REFUSED(attick_stream_run(stream, NULL, inputs, first, outputs));
    NULL_REFUSED(attick_stream_run(stream, row, inputs, NULL, outputs));
    NULL_REFUSED(attick_stream_reset(NULL));
    NULL_REFUSED(attick_stream_save(NULL, &saved));
    NULL_REFUSED(attick_stream_restore(stream, NULL));
    NULL_REFUSED(attick_state_write(NULL, "state"));
    NULL_REFUSED(attick_state_read(NULL, &saved));
    FAILS(ARGUMENT, attick_stream_run(stream, row, inputs + 1, first, outputs), "expected rows of");
    FAILS(ARGUMENT, attick_stream_run(stream, row, 2 * inputs, first, 2 * outputs - 1), "expected room");
    FAILS(ARGUMENT, attick_stream_run(stream, row, inputs, row + inputs - 1, outputs), "overlap");
    float bad[ROOM] = {NAN};
    CHECK(attick_stream_run(stream, bad, inputs, first, outputs) == ATTICK_ERROR_ARGUMENT && isnan(first[0]));

    OK(attick_stream_run(stream, row, inputs, first, outputs));
    CHECK(memcmp(again, first, bytes) && fabsf(again[0] - first[0]) < 0.1f);
    OK(attick_stream_save(stream, &saved));
    OK(attick_state_write(saved, "state"));
    FAILS(FILE, attick_state_write(saved, "absent/state"), "absent/state");
    attick_state_free(saved);
    OK(attick_stream_run(stream, row + inputs, inputs, second, outputs));
    OK(attick_stream_reset(stream));
    OK(attick_stream_run(stream, row, inputs, again, outputs));
    CHECK(!memcmp(again, first, bytes) && memcmp(again, second, bytes));
    OK(attick_stream_reset(stream));
    OK(attick_state_read("state", &saved));
    OK(attick_stream_restore(stream, saved));
    OK(attick_stream_run(stream, row + inputs, inputs, again, outputs));
    CHECK(!memcmp(again, second, bytes));
    attick_state_free(saved);
    attick_stream_free(stream);
}

static void test_configs(void) {
    AttickConfig config;
    AttickEngine *engine;
    NULL_REFUSED(attick_config_default(NULL, sizeof config));
    FAILS(ARGUMENT, attick_config_default(&config, sizeof config - 4), "expected a config of");
    OK(attick_config_default(&config, sizeof config));
    NULL_REFUSED(attick_engine_new(NULL, &config, &engine));
    NULL_REFUSED(attick_engine_new(model, NULL, &engine));
    NULL_REFUSED(attick_engine_new(model, &config, NULL));
    size_t shorter_struct[2] = {sizeof shorter_struct}, no_such_core = SIZE_MAX;
    FAILS(ARGUMENT, attick_engine_new(model, (AttickConfig *)shorter_struct, &engine), "found 16");
    config.max_symbols = SIZE_MAX;
    FAILS(ARGUMENT, attick_engine_new(model, &config, &engine), "number of symbols");
    config.max_symbols = 1, config.max_batch = 0;
    FAILS(ARGUMENT, attick_engine_new(model, &config, &engine), "max_batch");
    config.max_batch = 8, config.worker_count = 1;
    NULL_REFUSED(attick_engine_new(model, &config, &engine));
    config.worker_cores = &no_such_core;
    FAILS(ARGUMENT, attick_engine_new(model, &config, &engine), "cannot pin");
}

static void test_null_handles(void) {
    AttickEvent event = {0};
    AttickPrediction prediction;
    AttickCounters counters;
    AttickControl *control;
    AttickSubscriber *subscriber;
    AttickState *saved;
    AttickWriter writer;
    uint32_t symbol;
    uint64_t missed;
    size_t remaining;
    char name[ROOM];
    NULL_REFUSED(attick_engine_control(NULL, &control));
    NULL_REFUSED(attick_engine_on_event(NULL, &event));
    NULL_REFUSED(attick_engine_push_event(NULL, &event));
    NULL_REFUSED(attick_engine_on_row(NULL, 0, 0, row, info.inputs));
    NULL_REFUSED(attick_engine_flush(NULL));
    NULL_REFUSED(attick_engine_save(NULL, 0, &saved));
    NULL_REFUSED(attick_control_add_symbol(NULL, "A", &symbol));
    NULL_REFUSED(attick_control_remove_symbol(NULL, 0));
    NULL_REFUSED(attick_control_reset_symbol(NULL, 0));
    NULL_REFUSED(attick_control_restore(NULL, 0, NULL));
    NULL_REFUSED(attick_control_swap(NULL, model));
    NULL_REFUSED(attick_control_hurry_swap(NULL));
    NULL_REFUSED(attick_control_swap_remaining(NULL, &remaining));
    NULL_REFUSED(attick_control_subscribe(NULL, &subscriber));
    NULL_REFUSED(attick_control_counters(NULL, &counters, sizeof counters));
    NULL_REFUSED(attick_subscriber_open(NULL, &subscriber));
    NULL_REFUSED(attick_subscriber_poll(NULL, &prediction, &missed));
    NULL_REFUSED(attick_subscriber_newest(NULL, 0, &prediction));
    NULL_REFUSED(attick_subscriber_rewind(NULL));
    NULL_REFUSED(attick_subscriber_writer(NULL, &writer));
    NULL_REFUSED(attick_subscriber_find_symbol(NULL, "A", &symbol));
    NULL_REFUSED(attick_subscriber_symbol_name(NULL, 0, name, sizeof name));
    NULL_REFUSED(attick_subscriber_output_name(NULL, 0, name, sizeof name));
    attick_model_free(NULL), attick_stream_free(NULL), attick_state_free(NULL);
    attick_engine_free(NULL), attick_control_free(NULL), attick_subscriber_free(NULL);
}

static void test_an_engine_through_a_file(void) {
    AttickConfig config;
    AttickEngine *engine;
    AttickControl *control;
    AttickSubscriber *subscriber;
    AttickState *saved;
    AttickPrediction prediction;
    AttickCounters counters;
    AttickWriter writer;
    uint32_t symbol, found;
    uint64_t missed;
    size_t remaining;
    char name[ATTICK_NAME_BYTES];
    OK(attick_config_default(&config, sizeof config));
    config.max_symbols = 2, config.ring_capacity = 8, config.publish = "ring", config.shadow = 1;
    OK(attick_engine_new(model, &config, &engine));
    OK(attick_engine_control(engine, &control));
    OK(attick_control_add_symbol(control, "ABC", &symbol));
    FAILS(SYMBOL, attick_control_add_symbol(control, "ABC", &found), "already");
    FAILS(ARGUMENT, attick_control_add_symbol(control, "\xff", &found), "UTF-8");
    NULL_REFUSED(attick_control_add_symbol(control, NULL, &found));
    NULL_REFUSED(attick_control_add_symbol(control, "DEF", NULL));
    NULL_REFUSED(attick_control_swap(control, NULL));
    NULL_REFUSED(attick_engine_on_event(engine, NULL));
    NULL_REFUSED(attick_engine_on_row(engine, symbol, 0, NULL, info.inputs));
    FAILS(SYMBOL, attick_engine_on_event(engine, &(AttickEvent){.symbol = UINT32_MAX}), "no symbol");
    FAILS(ARGUMENT, attick_engine_on_row(engine, symbol, 0, row, info.inputs + 1), "expected a row of");
    FAILS(FILE, attick_subscriber_open("state", &subscriber), "expected a prediction ring");

    OK(attick_subscriber_open("ring", &subscriber));
    CHECK(attick_subscriber_poll(subscriber, &prediction, &missed) == ATTICK_EMPTY);
    AttickEvent bad_size = {.symbol = symbol, .time_ns = 77, .kind = ATTICK_KIND_ADD, .size = NAN};
    FAILS(BOOK, attick_engine_on_event(engine, &bad_size), "NaN");
    NULL_REFUSED(attick_subscriber_poll(subscriber, NULL, &missed));
    NULL_REFUSED(attick_subscriber_poll(subscriber, &prediction, NULL));
    OK(attick_subscriber_poll(subscriber, &prediction, &missed));
    CHECK(prediction.status == ATTICK_STATUS_GAP && !prediction.outputs && prediction.time_ns == 77);
    CHECK(prediction.published_ns <= attick_now_ns() && prediction.model_version == info.version);
    for (int tick = 1; tick < 20; tick++) OK(attick_engine_push_row(engine, symbol, tick, row, info.inputs));
    OK(attick_engine_flush(engine));
    CHECK(attick_subscriber_poll(subscriber, &prediction, &missed) == ATTICK_MISSED && missed == 15);
    OK(attick_subscriber_find_symbol(subscriber, "ABC", &found));
    OK(attick_subscriber_newest(subscriber, found, &prediction));
    CHECK(prediction.sequence == 19 && prediction.output_count == info.outputs &&
        isfinite(prediction.outputs[0]));
    OK(attick_subscriber_symbol_name(subscriber, symbol, name, sizeof name));
    CHECK(!strcmp(name, "ABC"));
    FAILS(ARGUMENT, attick_subscriber_symbol_name(subscriber, symbol, name, 3), "expected room for 4");
    OK(attick_subscriber_output_name(subscriber, 0, name, sizeof name));
    OK(attick_subscriber_rewind(subscriber));
    CHECK(attick_subscriber_poll(subscriber, &prediction, &missed) == ATTICK_MISSED && missed == 16);

    OK(attick_engine_save(engine, symbol, &saved));
    OK(attick_control_reset_symbol(control, symbol));
    OK(attick_control_restore(control, symbol, saved));
    CHECK(attick_control_swap_remaining(control, &remaining) == ATTICK_EMPTY);
    OK(attick_control_swap(control, model));
    CHECK(attick_control_swap_remaining(control, &remaining) == ATTICK_EMPTY);
    OK(attick_control_hurry_swap(control));
    OK(attick_control_remove_symbol(control, symbol));
    attick_engine_free(engine);

    FAILS(STOPPED, attick_control_add_symbol(control, "DEF", &found), "stopped");
    FAILS(ARGUMENT, attick_control_counters(control, &counters, 8), "found 8");
    OK(attick_control_counters(control, &counters, sizeof counters));
    CHECK(counters.ticks[ATTICK_STATUS_WARMING] == 19 && counters.refused_events == 1 && counters.gaps == 1);
    OK(attick_subscriber_writer(subscriber, &writer));
    CHECK(writer == ATTICK_WRITER_CLOSED);
    attick_state_free(saved), attick_control_free(control), attick_subscriber_free(subscriber);
}

static void test_warm_up_and_partial_rows(void) {
    AttickConfig config;
    AttickEngine *engine;
    AttickControl *control;
    AttickSubscriber *subscriber;
    AttickPrediction newest;
    uint32_t symbol, listed[2];
    size_t count;
    OK(attick_config_default(&config, sizeof config));
    config.max_symbols = 2, config.prefault = 0;
    OK(attick_engine_new(model, &config, &engine));
    OK(attick_engine_control(engine, &control));
    OK(attick_control_add_symbol(control, "FIRST", &symbol));
    OK(attick_control_add_symbol(control, "SECOND", &symbol));
    OK(attick_control_subscribe(control, &subscriber));
    OK(attick_subscriber_symbols(subscriber, listed, 1, &count));
    OK(attick_subscriber_symbols(subscriber, listed, count, &count));
    CHECK(count == 2 && listed[1] == symbol);
    for (uint64_t tick = 1; tick <= info.warm_up; tick++) {
        OK(attick_engine_push_partial_row(engine, symbol, 0, row, info.inputs));
        OK(attick_engine_flush(engine));
        OK(attick_subscriber_newest(subscriber, symbol, &newest));
        CHECK(newest.status == (tick < info.warm_up ? ATTICK_STATUS_WARMING : ATTICK_STATUS_PARTIAL));
    }
    attick_engine_free(engine), attick_control_free(control), attick_subscriber_free(subscriber);
}

int main(void) {
    OK(attick_model_embedded(&model));
    OK(attick_model_info(model, &info));
    CHECK(info.inputs <= ROOM && info.outputs <= ROOM && info.takes_events && info.warm_up > 20);
    for (int index = 0; index < 2 * ROOM; index++) row[index] = 0.1f * (float)(index % 7);
    test_models();
    test_streams();
    test_configs();
    test_null_handles();
    test_an_engine_through_a_file();
    test_warm_up_and_partial_rows();
    attick_model_free(model);
    return 0;
}
