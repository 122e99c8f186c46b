// A gateway in C++: orders go through a queue to a pinned worker, and predictions come out on a strategy
// thread. CMakeLists.txt, beside this file, builds it.

#include <attick.h>
#include <sched.h>

#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <thread>

namespace {

constexpr int ticks = 20000;
constexpr std::uint64_t resting_orders = 40;

AttickCode check(AttickCode code) {
    if (code < 0) throw std::runtime_error(attick_last_error());
    return code;
}

// Calls a function whose last argument receives a handle, and owns that handle.
template <class T, class Make, class... Arguments>
auto own(void (*release)(T *), Make make, Arguments... arguments) {
    T *handle;
    check(make(arguments..., &handle));
    return std::unique_ptr<T, decltype(release)>(handle, release);
}

void strategy(AttickSubscriber *subscriber) {
    std::uint64_t predictions = 0, missed = 0, signals = 0;
    for (AttickWriter writer = ATTICK_WRITER_RUNNING;;) {
        AttickPrediction prediction;
        std::uint64_t lost;
        switch (check(attick_subscriber_poll(subscriber, &prediction, &lost))) {
        case ATTICK_OK:
            predictions++;
            // The demonstration model's outputs are down, flat and up.
            signals += prediction.status == ATTICK_STATUS_OK && prediction.outputs[2] > prediction.outputs[0];
            break;
        case ATTICK_MISSED:
            missed += lost;
            break;
        default:
            if (writer != ATTICK_WRITER_RUNNING) {
                std::cout << "strategy: " << predictions << " predictions, " << missed << " missed, "
                          << signals << " signals\n";
                return;
            }
            check(attick_subscriber_writer(subscriber, &writer));
        }
    }
}

// One dropped event would corrupt the book for good, so a full queue hands it back.
void send(AttickEngine *engine, const AttickEvent &event) {
    AttickCode code;
    while ((code = attick_engine_on_event(engine, &event)) == ATTICK_ERROR_QUEUE_FULL) {
        std::this_thread::yield();
    }
    check(code);
}

// Stands in for a venue's decoder: the day opens with an empty book, and orders come and change size.
void trade(AttickEngine *engine, std::uint32_t symbol) {
    std::mt19937_64 random(1);
    AttickEvent event{};
    event.symbol = symbol;
    event.kind = ATTICK_KIND_CLEAR;
    send(engine, event);
    for (int tick = 1; tick < ticks; tick++) {
        event.time_ns = attick_now_ns();
        event.kind = ATTICK_KIND_MODIFY;
        event.order_id = random() % resting_orders;
        bool bid = event.order_id % 2;
        std::int64_t depth = random() % 5;
        event.side = bid ? ATTICK_SIDE_BID : ATTICK_SIDE_ASK;
        event.price = (bid ? 9999 - depth : 10000 + depth) * (ATTICK_PRICE_SCALE / 100);
        event.size = 100.0 * (1 + random() % 9);
        send(engine, event);
    }
}

void run() {
    auto model = own(attick_model_free, attick_model_embedded);
    // A real gateway names a core that is set aside for the worker.
    std::size_t core = sched_getcpu();
    AttickConfig config;
    check(attick_config_default(&config, sizeof config));
    config.max_symbols = 16;
    config.worker_cores = &core;
    config.worker_count = 1;

    // Declared before the engine: the strategy ends, and can be joined, only once the engine is freed.
    std::jthread thread;
    auto engine = own(attick_engine_free, attick_engine_new, model.get(), &config);
    auto control = own(attick_control_free, attick_engine_control, engine.get());
    auto subscriber = own(attick_subscriber_free, attick_control_subscribe, control.get());
    thread = std::jthread([subscriber = std::move(subscriber)] { strategy(subscriber.get()); });

    std::uint32_t symbol;
    check(attick_control_add_symbol(control.get(), "ACME", &symbol));
    trade(engine.get(), symbol);
}

}  // namespace

int main() {
    try {
        run();
    } catch (const std::exception &error) {
        std::cerr << "gateway: " << error.what() << '\n';
        return 1;
    }
}
