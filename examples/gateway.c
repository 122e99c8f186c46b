// A gateway in C: price levels go in on this thread, and predictions come out on a strategy thread.
//
//     cc examples/gateway.c $(pkg-config --cflags --libs attick) -pthread -o gateway && ./gateway [MODEL]

#include <attick.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { TICKS = 20000 };

static AttickCode check(AttickCode code) {
    if (code < 0) {
        fprintf(stderr, "gateway: %s\n", attick_last_error());
        exit(1);
    }
    return code;
}

static void *strategy(void *subscriber) {
    uint64_t predictions = 0, missed = 0, signals = 0;
    AttickWriter writer = ATTICK_WRITER_RUNNING;
    for (;;) {
        AttickPrediction prediction;
        uint64_t lost;
        AttickCode code = check(attick_subscriber_poll(subscriber, &prediction, &lost));
        missed += lost;
        if (code == ATTICK_OK) {
            predictions++;
            // Trade only on ticks that are ok. The demonstration model's outputs are down, flat and up.
            if (prediction.status == ATTICK_STATUS_OK)
                signals += prediction.outputs[prediction.output_count - 1] > prediction.outputs[0];
        } else if (code == ATTICK_EMPTY) {
            // Empty after the engine has gone means that everything has been read.
            if (writer != ATTICK_WRITER_RUNNING) break;
            check(attick_subscriber_writer(subscriber, &writer));
        }
    }
    printf("strategy: %" PRIu64 " predictions, %" PRIu64 " missed, %" PRIu64 " signals\n",
           predictions, missed, signals);
    return NULL;
}

// Stands in for a venue's decoder: a new size at the best bid or ask.
static AttickEvent quote(uint32_t symbol, AttickSide side) {
    int64_t cents = side == ATTICK_SIDE_BID ? 9999 : 10000;
    return (AttickEvent){
        .symbol = symbol,
        .time_ns = attick_now_ns(),
        .kind = ATTICK_KIND_LEVEL,
        .side = side,
        .price = cents * (ATTICK_PRICE_SCALE / 100),
        .size = 100 * (1 + rand() % 20),
    };
}

int main(int argc, char **argv) {
    AttickModel *model;
    check(argc > 1 ? attick_model_load(argv[1], &model) : attick_model_embedded(&model));

    AttickConfig config;
    AttickEngine *engine;
    check(attick_config_default(&config, sizeof config));
    config.max_symbols = 16;
    check(attick_engine_new(model, &config, &engine));

    AttickControl *control;
    AttickSubscriber *subscriber;
    uint32_t symbol;
    check(attick_engine_control(engine, &control));
    check(attick_control_add_symbol(control, "ACME", &symbol));
    check(attick_control_subscribe(control, &subscriber));
    pthread_t thread;
    if (pthread_create(&thread, NULL, strategy, subscriber)) return 1;

    // A snapshot is one venue event, and so one tick: a clear, then the levels.
    AttickEvent snapshot[] = {
        {.symbol = symbol, .kind = ATTICK_KIND_CLEAR},
        quote(symbol, ATTICK_SIDE_BID),
        quote(symbol, ATTICK_SIDE_ASK),
    };
    snapshot[0].more = snapshot[1].more = 1;
    for (int index = 0; index < 3; index++) check(attick_engine_on_event(engine, &snapshot[index]));
    for (int tick = 1; tick < TICKS; tick++) {
        AttickEvent event = quote(symbol, tick % 2 ? ATTICK_SIDE_BID : ATTICK_SIDE_ASK);
        check(attick_engine_on_event(engine, &event));
    }
    attick_engine_free(engine);
    pthread_join(thread, NULL);

    AttickCounters counters;
    check(attick_control_counters(control, &counters, sizeof counters));
    printf("engine: p50 %" PRIu64 " ns, p99 %" PRIu64 " ns\n", counters.p50_ns, counters.p99_ns);
    attick_subscriber_free(subscriber);
    attick_control_free(control);
    attick_model_free(model);
    return 0;
}
