// What a C gateway sees when something goes wrong: odd bytes in an event, a full queue, a state of another
// symbol, a swap too many, a feed that is too shallow, and a fork. It takes the file of a model that reads
// two levels.

#define _GNU_SOURCE
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

// The size of AttickConfig in the header of release 0.1.0.
enum { FIRST_CONFIG_BYTES = 112 };

// More than the demonstration model and its scaler need.
enum { WARMING_TICKS = 100 };

static AttickModel *model, *deep;

typedef struct {
    AttickEngine *engine;
    AttickControl *control;
    AttickSubscriber *subscriber;
    uint32_t symbol;
    uint64_t ticks;
} Gateway;

static AttickCode hand_in(Gateway *gateway, AttickEvent event) {
    AttickCode code;
    event.symbol = gateway->symbol;
    while ((code = attick_engine_on_event(gateway->engine, &event)) == ATTICK_ERROR_QUEUE_FULL) sched_yield();
    gateway->ticks += !event.more;
    return code;
}

// The status of the last tick that was handed in, once it is published.
static uint8_t status(Gateway *gateway) {
    AttickPrediction newest;
    while (attick_subscriber_newest(gateway->subscriber, gateway->symbol, &newest) != ATTICK_OK ||
           newest.sequence + 1 < gateway->ticks)
        sched_yield();
    return newest.status;
}

static AttickEvent add(uint64_t order_id, uint8_t side, int64_t price) {
    return (AttickEvent){
        .kind = ATTICK_KIND_ADD, .order_id = order_id, .side = side, .price = price * ATTICK_PRICE_SCALE,
            .size = 5};
}

// A gateway whose one symbol is ok, with order 1 on the bid and order 2 on the ask.
static Gateway start(size_t workers) {
    AttickConfig config;
    Gateway gateway = {0};
    size_t core = (size_t)sched_getcpu();
    OK(attick_config_default(&config, sizeof config));
    config.max_symbols = 2, config.publish = "mishaps.ring";
    config.worker_count = workers, config.worker_cores = &core, config.queue_capacity = 64;
    OK(attick_engine_new(model, &config, &gateway.engine));
    OK(attick_engine_control(gateway.engine, &gateway.control));
    OK(attick_control_add_symbol(gateway.control, "AAPL", &gateway.symbol));
    OK(attick_subscriber_open(config.publish, &gateway.subscriber));
    OK(hand_in(&gateway, (AttickEvent){.kind = ATTICK_KIND_CLEAR}));
    OK(hand_in(&gateway, add(1, ATTICK_SIDE_BID, 99)));
    OK(hand_in(&gateway, add(2, ATTICK_SIDE_ASK, 100)));
    for (int tick = 0; tick < WARMING_TICKS; tick++) OK(hand_in(&gateway, (AttickEvent){0}));
    CHECK(status(&gateway) == ATTICK_STATUS_OK);
    return gateway;
}

static void stop(Gateway gateway) {
    attick_engine_free(gateway.engine), attick_control_free(gateway.control),
        attick_subscriber_free(gateway.subscriber);
}

static void test_a_kind_with_no_side_ignores_that_byte(size_t workers) {
    Gateway gateway = start(workers);
    struct {
        AttickEvent event;
        uint8_t status;
    } steps[] = {
        {{.kind = ATTICK_KIND_NOTHING}, ATTICK_STATUS_OK},
        {{.kind = ATTICK_KIND_HALT}, ATTICK_STATUS_HALTED},
        {{.kind = ATTICK_KIND_RESUME}, ATTICK_STATUS_OK},
        {{.kind = ATTICK_KIND_REDUCE, .order_id = 1, .size = 1}, ATTICK_STATUS_OK},
        {{.kind = ATTICK_KIND_REPLACE, .order_id = 2, .new_order_id = 3, .price = 1, .size = 1},
            ATTICK_STATUS_CROSSED},
        {{.kind = ATTICK_KIND_DELETE, .order_id = 3}, ATTICK_STATUS_ONE_SIDED},
        {{.kind = ATTICK_KIND_GAP}, ATTICK_STATUS_GAP},
        {{.kind = ATTICK_KIND_CLEAR}, ATTICK_STATUS_ONE_SIDED},
        {{.kind = ATTICK_KIND_RESET}, ATTICK_STATUS_ONE_SIDED},
    };
    for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
        steps[step].event.side = 'N';
        OK(hand_in(&gateway, steps[step].event));
        CHECK(status(&gateway) == steps[step].status);
    }
    stop(gateway);
}

static void test_an_event_that_cannot_be_read_starts_a_gap(size_t workers) {
    AttickEvent events[] = {{.kind = 99}, add(3, 'B', 99), {.kind = ATTICK_KIND_CLEAR_SIDE, .side = 2}};
    for (size_t index = 0; index < sizeof events / sizeof *events; index++) {
        Gateway gateway = start(workers);
        FAILS(ARGUMENT, hand_in(&gateway, events[index]), index ? "AttickSide" : "AttickKind");
        CHECK(status(&gateway) == ATTICK_STATUS_GAP);
        OK(hand_in(&gateway, (AttickEvent){0}));
        CHECK(status(&gateway) == ATTICK_STATUS_GAP);
        stop(gateway);
    }
}

static void test_a_full_queue_takes_a_gap(void) {
    Gateway gateway = start(1);
    AttickEvent event = {.symbol = gateway.symbol};
    while (attick_engine_on_event(gateway.engine, &event) == ATTICK_OK) gateway.ticks++;
    CHECK(strstr(attick_last_error(), "queue is full"));
    event.kind = ATTICK_KIND_GAP, gateway.ticks++;
    for (int gap = 0; gap < 1000; gap++) OK(attick_engine_on_event(gateway.engine, &event));
    CHECK(status(&gateway) == ATTICK_STATUS_GAP);
    stop(gateway);
}

static void test_states_and_names_stay_with_their_symbols(size_t workers) {
    Gateway gateway = start(workers);
    AttickPrediction newest;
    AttickState *saved, *renamed;
    uint32_t other, next;
    char name[ATTICK_NAME_BYTES];
    OK(attick_control_add_symbol(gateway.control, "MSFT", &other));
    OK(attick_engine_save(gateway.engine, gateway.symbol, &saved));
    OK(attick_state_symbol(saved, name, sizeof name));
    CHECK(!strcmp(name, "AAPL"));
    FAILS(SYMBOL, attick_control_restore(gateway.control, other, saved), "found one from \"AAPL\"");
    OK(attick_state_renamed(saved, "MSFT", &renamed));
    OK(attick_control_restore(gateway.control, other, renamed));

    OK(attick_control_remove_symbol(gateway.control, gateway.symbol));
    CHECK(attick_subscriber_newest(gateway.subscriber, gateway.symbol, &newest) == ATTICK_EMPTY);
    OK(attick_control_add_symbol(gateway.control, "NEXT", &next));
    OK(attick_subscriber_symbol_name(gateway.subscriber, gateway.symbol, name, sizeof name));
    CHECK(!strcmp(name, "AAPL"));
    attick_state_free(saved), attick_state_free(renamed);
    stop(gateway);
}

static void test_a_forked_child_gets_errors_and_closes_nothing(size_t workers) {
    Gateway gateway = start(workers);
    AttickWriter writer;
    int ending;
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        FAILS(STOPPED, hand_in(&gateway, (AttickEvent){0}), "forked child");
        FAILS(STOPPED, attick_control_reset_symbol(gateway.control, gateway.symbol), "forked child");
        stop(gateway);
        _exit(0);
    }
    CHECK(waitpid(child, &ending, 0) == child && ending == 0);
    OK(attick_subscriber_writer(gateway.subscriber, &writer));
    OK(hand_in(&gateway, (AttickEvent){0}));
    CHECK(writer == ATTICK_WRITER_RUNNING && status(&gateway) == ATTICK_STATUS_OK);
    stop(gateway);
}

static void test_a_declared_depth_is_checked(void) {
    AttickModelInfo info;
    AttickConfig config;
    AttickEngine *engine;
    OK(attick_model_info(deep, &info));
    CHECK(info.levels_needed == 2);
    OK(attick_config_default(&config, sizeof config));
    config.max_symbols = 1, config.feed_levels = 1;
    FAILS(MODEL, attick_engine_new(deep, &config, &engine), "expected the 2 levels");

    // The sanitizer checks that nothing is read or written past the end of the shorter config.
    void *shorter = malloc(FIRST_CONFIG_BYTES);
    OK(attick_config_default(shorter, FIRST_CONFIG_BYTES));
    OK(attick_engine_new(deep, shorter, &engine));
    free(shorter), attick_engine_free(engine);
}

static void test_one_swap_at_a_time(void) {
    Gateway gateway = start(0);
    size_t remaining;
    OK(attick_control_swap(gateway.control, deep));
    OK(attick_control_swap_remaining(gateway.control, &remaining));
    CHECK(remaining == 1);
    FAILS(BUSY, attick_control_swap(gateway.control, deep), "earlier swap");
    OK(attick_control_hurry_swap(gateway.control));
    while (attick_control_swap_remaining(gateway.control, &remaining) == ATTICK_OK) sched_yield();
    OK(hand_in(&gateway, (AttickEvent){0}));
    CHECK(status(&gateway) == ATTICK_STATUS_WARMING);
    stop(gateway);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    OK(attick_model_embedded(&model));
    OK(attick_model_load(argv[1], &deep));
    for (size_t workers = 0; workers < 2; workers++) {
        test_a_kind_with_no_side_ignores_that_byte(workers);
        test_an_event_that_cannot_be_read_starts_a_gap(workers);
        test_states_and_names_stay_with_their_symbols(workers);
        test_a_forked_child_gets_errors_and_closes_nothing(workers);
    }
    test_a_full_queue_takes_a_gap();
    test_a_declared_depth_is_checked();
    test_one_swap_at_a_time();
    attick_model_free(model), attick_model_free(deep);
    return 0;
}
