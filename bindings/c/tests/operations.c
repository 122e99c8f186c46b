// A gateway's day from C: receipts, the answer at once, several models, swaps that are taken back, bytes from
// the wire with a lost packet, and a restart. It takes the file of a second model with the demonstration
// model's outputs.

#include <math.h>

#include "check.h"

// More than either model and its scaler need.
enum { WARMING_TICKS = 100 };

static AttickModel *model, *other;
static AttickModelInfo info, other_info;

typedef struct {
    AttickEngine *engine;
    AttickControl *control;
    uint32_t symbol;
} Gateway;

static Gateway start(const char *journal, const char *checkpoint) {
    Gateway gateway;
    AttickConfig config;
    const AttickModel *models[] = {model, other};
    OK(attick_config_default(&config, sizeof config));
    config.max_symbols = 2, config.journal = journal;
    OK(attick_engine_recover(models, 2, &config, checkpoint, &gateway.engine));
    OK(attick_engine_control(gateway.engine, &gateway.control));
    if (attick_control_find_symbol(gateway.control, "AAPL", &gateway.symbol) == ATTICK_EMPTY) {
        OK(attick_control_add_symbol(gateway.control, "AAPL", &gateway.symbol));
    }
    return gateway;
}

static void stop(Gateway gateway) {
    attick_engine_free(gateway.engine);
    attick_control_free(gateway.control);
}

// A new size at one of two prices on each side. Ticks count from 0, and each is its own tag.
static void quote(Gateway gateway, int first, int end) {
    for (int tick = first; tick < end; tick++) {
        int64_t price = (tick % 2 ? 101 + tick % 4 / 2 : 99 - tick % 4 / 2) * ATTICK_PRICE_SCALE;
        AttickEvent event = {
            .symbol = gateway.symbol, .kind = ATTICK_KIND_LEVEL, .side = tick % 2, .price = price,
                .size = 1 + tick};
        OK(attick_engine_prefetch(gateway.engine, &event, 1));
        OK(attick_engine_on_event_with(gateway.engine, &event, 1000 + tick, tick));
    }
}

static AttickPrediction answer(Gateway gateway, const AttickControl *served) {
    AttickPrediction prediction;
    OK(attick_engine_answer(gateway.engine, served, &prediction, sizeof prediction));
    return prediction;
}

static void test_a_prediction_can_be_traded_on(void) {
    Gateway gateway = start(NULL, NULL);
    AttickSubscriber *subscriber;
    AttickPrediction read;
    AttickLevel levels[3];
    const float *row;
    size_t count;
    uint64_t id;
    OK(attick_control_subscribe(gateway.control, &subscriber));
    CHECK(attick_engine_answer(gateway.engine, NULL, &read, sizeof read) == ATTICK_EMPTY);
    quote(gateway, 0, 6);
    OK(attick_engine_keep_warm(gateway.engine));
    OK(attick_subscriber_newest(subscriber, gateway.symbol, &read));
    CHECK(read.tag == 5 && read.received_ns == 1005 && read.run > 0);
    CHECK(read.bid_price == 99 * ATTICK_PRICE_SCALE && read.bid_size == 5);
    CHECK(read.ask_price == 101 * ATTICK_PRICE_SCALE && read.ask_size == 6);
    AttickPrediction at_once = answer(gateway, NULL);
    CHECK(at_once.run == read.run && !memcmp(at_once.outputs, read.outputs, info.outputs * sizeof(float)));
    OK(attick_engine_row(gateway.engine, NULL, &row, &count));
    CHECK(count == info.inputs && isfinite(row[count - 1]));
    OK(attick_engine_book(gateway.engine, gateway.symbol, ATTICK_SIDE_BID, levels, 3, &count));
    CHECK(count == 2 && levels[0].price == read.bid_price && levels[1].size == 3);
    FAILS(SYMBOL, attick_engine_book(gateway.engine, 1, ATTICK_SIDE_BID, levels, 3, &count), "no symbol");

    // Neither an extra column nor a trade changes the book, and only the trade is a tick.
    OK(attick_extra_id("position", &id));
    AttickEvent extra = {.symbol = gateway.symbol, .kind = ATTICK_KIND_EXTRA, .order_id = id, .size = -3,
        .more = 1};
    AttickEvent trade = {.symbol = gateway.symbol, .kind = ATTICK_KIND_TRADE, .price = read.ask_price,
        .size = 2};
    OK(attick_engine_on_event(gateway.engine, &extra));
    OK(attick_engine_set_extra(gateway.engine, gateway.symbol, 0, "position", 4));
    OK(attick_engine_on_event(gateway.engine, &trade));
    CHECK(answer(gateway, NULL).sequence == 6 && answer(gateway, NULL).ask_size == 6);
    attick_subscriber_free(subscriber);
    stop(gateway);
}

static void test_several_models_and_swaps_that_are_taken_back(void) {
    Gateway gateway = start(NULL, NULL);
    AttickControl *second, *found;
    AttickModel *served;
    AttickModelInfo served_info;
    OK(attick_control_add_model(gateway.control, other, NULL, &second));
    FAILS(ARGUMENT, attick_control_roll_back(gateway.control), "roll back");
    OK(attick_control_swap(gateway.control, other));
    OK(attick_control_cancel_swap(gateway.control));
    quote(gateway, 0, WARMING_TICKS);
    CHECK(answer(gateway, NULL).model_version == info.version);
    CHECK(answer(gateway, second).model_version == other_info.version);

    OK(attick_control_served(gateway.control, 1, &found));
    OK(attick_control_model(found, &served));
    OK(attick_model_info(served, &served_info));
    CHECK(served_info.version == other_info.version);
    attick_model_free(served), attick_control_free(found);
    OK(attick_control_remove_model(second));
    CHECK(attick_control_served(gateway.control, 1, &found) == ATTICK_EMPTY);
    FAILS(ARGUMENT, attick_control_remove_model(gateway.control), "first model");

    OK(attick_control_swap_on_trial(gateway.control, other));
    quote(gateway, WARMING_TICKS, 2 * WARMING_TICKS);
    CHECK(answer(gateway, NULL).model_version == other_info.version);
    OK(attick_control_roll_back(gateway.control));
    quote(gateway, 0, 1);
    CHECK(answer(gateway, NULL).model_version == info.version && answer(gateway, NULL).output_count > 0);
    attick_control_free(second);
    stop(gateway);
}

// Hands in a MoldUDP64 packet of one ITCH message: an order for AAPL whose id is the message's number.
static AttickCode send_order(Gateway gateway, AttickDecoder *decoder, uint8_t sequence) {
    uint8_t packet[ATTICK_MOLD_HEADER_BYTES + 2 + 36] = "SESSION001";
    uint8_t *message = packet + ATTICK_MOLD_HEADER_BYTES + 2;
    packet[17] = sequence, packet[19] = 1, packet[21] = 36;
    message[0] = 'A', message[2] = 1, message[10] = sequence, message[18] = sequence;
    message[19] = sequence % 2 ? 'B' : 'S', message[23] = 10, message[35] = sequence % 2 ? 100 : 200;
    memcpy(message + 24, "AAPL    ", 8);
    return attick_engine_on_bytes(gateway.engine, decoder, packet, sizeof packet, 77);
}

static void test_a_lost_packet_across_a_restart(void) {
    Gateway gateway = start("bytes.journal", NULL);
    AttickDecoder *decoder;
    uint64_t first, count;
    uint8_t request[ATTICK_MOLD_HEADER_BYTES];
    FAILS(ARGUMENT, attick_decoder_new(gateway.control, "fix", &decoder), "expected a wire format");
    OK(attick_decoder_new(gateway.control, "mold", &decoder));
    FAILS(DECODE, attick_engine_on_bytes(gateway.engine, decoder, (const uint8_t *)"noise", 5, 0),
        "MoldUDP64");
    OK(send_order(gateway, decoder, 1));
    CHECK(attick_decoder_missing(decoder, &first, &count) == ATTICK_EMPTY);
    OK(send_order(gateway, decoder, 4));
    attick_decoder_free(decoder);
    stop(gateway);

    gateway = start("bytes.journal", NULL);
    OK(attick_engine_recovered_decoder(gateway.engine, &decoder));
    const AttickDecoder *decoders[] = {decoder};
    OK(attick_engine_checkpoint_with_decoders(gateway.engine, "bytes.checkpoint", decoders, 1));
    attick_decoder_free(decoder);
    stop(gateway);

    gateway = start(NULL, "bytes.checkpoint");
    OK(attick_engine_recovered_decoder(gateway.engine, &decoder));
    OK(attick_decoder_missing(decoder, &first, &count));
    OK(attick_decoder_request(decoder, request, sizeof request));
    CHECK(first == 2 && count == 2 && !memcmp(request, "SESSION001\0\0\0\0\0\0\0\2\0\2", sizeof request));
    OK(send_order(gateway, decoder, 3));
    OK(send_order(gateway, decoder, 2));
    AttickPrediction last = answer(gateway, NULL);
    CHECK(last.tag == 4 && last.sequence == 3 && last.received_ns == 77 && last.bid_size == 20);
    OK(send_order(gateway, decoder, 6));
    OK(attick_engine_give_up(gateway.engine, decoder));
    OK(attick_decoder_next_sequence(decoder, &first));
    CHECK(first == 7 && answer(gateway, NULL).status == ATTICK_STATUS_GAP);
    OK(attick_engine_disconnect(gateway.engine, decoder));
    OK(attick_engine_end_bytes(gateway.engine, decoder));
    attick_decoder_free(decoder);
    stop(gateway);
}

// Goes on to the last tick, stops the gateway, and gives that tick's first output.
static float finish_day(Gateway gateway, int tick) {
    quote(gateway, tick, WARMING_TICKS);
    AttickPrediction last = answer(gateway, NULL);
    CHECK(last.sequence == WARMING_TICKS - 1);
    float output = last.outputs[0];
    stop(gateway);
    return output;
}

static void test_a_restart_changes_no_bit(void) {
    float unbroken = finish_day(start(NULL, NULL), 0);
    Gateway gateway = start("day.journal", "day.checkpoint");
    AttickCheckpoint *checkpoint;
    AttickConfig config;
    uint64_t inputs, tag;
    quote(gateway, 0, WARMING_TICKS - 10);
    FAILS(FILE, attick_engine_checkpoint(gateway.engine, "day.journal"), "another kind");
    OK(attick_control_checkpoint(gateway.control, "day.checkpoint", &checkpoint));
    quote(gateway, WARMING_TICKS - 10, WARMING_TICKS - 5);
    while (attick_checkpoint_poll(checkpoint) == ATTICK_EMPTY) OK(attick_engine_keep_warm(gateway.engine));
    OK(attick_checkpoint_wait(checkpoint));
    attick_checkpoint_free(checkpoint);
    stop(gateway);

    gateway = start("day.journal", "day.checkpoint");
    OK(attick_engine_recovered_inputs(gateway.engine, &inputs));
    CHECK(inputs == WARMING_TICKS - 5 && finish_day(gateway, (int)inputs) == unbroken);

    const AttickModel *models[] = {other, model};
    OK(attick_config_default(&config, sizeof config));
    FAILS(MODEL, attick_engine_resume(models, 1, &config, "day.checkpoint", &gateway.engine),
        "expected the model");
    OK(attick_engine_resume(models, 2, &config, "day.checkpoint", &gateway.engine));
    OK(attick_engine_control(gateway.engine, &gateway.control));
    OK(attick_engine_last_tag(gateway.engine, gateway.symbol, &tag));
    CHECK(tag == WARMING_TICKS - 11 && finish_day(gateway, (int)tag + 1) == unbroken);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    OK(attick_model_embedded(&model));
    OK(attick_model_load(argv[1], &other));
    OK(attick_model_info(model, &info));
    OK(attick_model_info(other, &other_info));
    test_a_prediction_can_be_traded_on();
    test_several_models_and_swaps_that_are_taken_back();
    test_a_lost_packet_across_a_restart();
    test_a_restart_changes_no_bit();
    attick_model_free(model), attick_model_free(other);
    return 0;
}
