// A gateway that can be operated: it takes MoldUDP64 from a socket, asks again for what was lost, keeps a
// journal and checkpoints, and after a crash goes on where it was. CMakeLists.txt, beside this file, builds
// it, and mold_sender.rs plays any recording to it.
//
//     mold_gateway PORT FOLDER MODEL SYMBOL...
//
// It listens on loopback; port 0 takes any free one. MODEL is a file, or `-` for the demonstration model. In
// FOLDER, best under /dev/shm for a trial, it keeps `ring`, `day.journal` and `day.checkpoint`.

#include <arpa/inet.h>
#include <attick.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <chrono>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto checkpoint_every = 1s;
constexpr auto ask_again_after = 20ms;
constexpr auto give_up_after = 30s;

AttickCode check(AttickCode code) {
    if (code < 0) throw std::runtime_error(attick_last_error());
    return code;
}

// Bad bytes and refused events have put their books in a gap, which predictions show. The gateway goes on.
void report(AttickCode code) {
    if (code == ATTICK_ERROR_DECODE || code == ATTICK_ERROR_BOOK) {
        std::cerr << "gateway: " << attick_last_error() << '\n';
    } else {
        check(code);
    }
}

// Owns a handle of the library.
template <class T, void (*release)(T *)>
class Handle {
public:
    Handle() = default;
    Handle(const Handle &) = delete;
    Handle &operator=(const Handle &) = delete;
    ~Handle() { release(handle_); }
    operator T *() const { return handle_; }
    // For a function that stores a new handle.
    T **out() {
        release(handle_);
        handle_ = nullptr;
        return &handle_;
    }

private:
    T *handle_ = nullptr;
};

// One line of the feed. Requests go back to where the packets come from; a real venue names a server for
// them.
class Line {
public:
    explicit Line(std::uint16_t port) : socket_(succeed(socket(AF_INET, SOCK_DGRAM, 0))) {
        sockaddr_in address{};
        address.sin_family = AF_INET;
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address.sin_port = htons(port);
        socklen_t length = sizeof address;
        succeed(bind(socket_, reinterpret_cast<sockaddr *>(&address), length));
        succeed(getsockname(socket_, reinterpret_cast<sockaddr *>(&address), &length));
        std::cout << "listening on port " << ntohs(address.sin_port) << std::endl;
    }
    Line(const Line &) = delete;
    Line &operator=(const Line &) = delete;
    ~Line() { close(socket_); }

    // The next datagram, or nothing after a millisecond. With a core to itself, a gateway would not wait at
    // all.
    std::span<const std::uint8_t> receive() {
        pollfd waiting{socket_, POLLIN, 0};
        if (poll(&waiting, 1, 1) < 1) return {};
        socklen_t length = sizeof venue_;
        auto *from = reinterpret_cast<sockaddr *>(&venue_);
        auto bytes = succeed(recvfrom(socket_, buffer_.data(), buffer_.size(), 0, from, &length));
        return {buffer_.data(), static_cast<std::size_t>(bytes)};
    }

    // A request that is not sent is as one that is lost: it is made again.
    void send(std::span<const std::uint8_t> request) {
        auto *to = reinterpret_cast<sockaddr *>(&venue_);
        sendto(socket_, request.data(), request.size(), 0, to, sizeof venue_);
    }

private:
    template <class T>
    static T succeed(T result) {
        if (result < 0) throw std::system_error(errno, std::generic_category(), "the socket");
        return result;
    }

    int socket_;
    sockaddr_in venue_{};
    std::array<std::uint8_t, 65536> buffer_;
};

// A packet of no messages whose count is 0xffff.
bool ends_session(std::span<const std::uint8_t> packet) {
    auto from_end = packet.rbegin();
    return packet.size() == ATTICK_MOLD_HEADER_BYTES && from_end[0] == 0xff && from_end[1] == 0xff;
}

class Gateway {
public:
    Gateway(const std::string &folder, const std::string &model_file, std::span<char *> symbols)
        : checkpoint_file_(folder + "/day.checkpoint") {
        Handle<AttickModel, attick_model_free> model;
        check(model_file == "-" ? attick_model_embedded(model.out())
                                : attick_model_load(model_file.c_str(), model.out()));
        start_engine(model, folder, symbols.size());
        for (const char *name : symbols) {
            std::uint32_t symbol;
            if (check(attick_control_find_symbol(control_, name, &symbol)) == ATTICK_EMPTY) {
                check(attick_control_add_symbol(control_, name, &symbol));
            }
        }
        start_decoder();
    }

    void run(Line &line) {
        for (bool has_ended = false; !has_ended || is_waiting_;) {
            auto packet = line.receive();
            if (packet.empty()) {
                check(attick_engine_keep_warm(engine_));
            } else {
                auto received_ns = attick_now_ns();
                report(attick_engine_on_bytes(engine_, decoder_, packet.data(), packet.size(), received_ns));
                has_ended |= ends_session(packet);
            }
            recover_losses(line);
            take_checkpoints();
        }
        report(attick_engine_end_bytes(engine_, decoder_));
        std::cout << "the session has ended, after " << requests_ << " requests" << std::endl;
    }

private:
    // The same call makes the day's first engine, and one that goes on from the checkpoint and the journal.
    void start_engine(const AttickModel *model, const std::string &folder, std::size_t symbols) {
        std::string ring = folder + "/ring";
        std::string journal = folder + "/day.journal";
        AttickConfig config;
        check(attick_config_default(&config, sizeof config));
        config.max_symbols = symbols;
        config.publish = ring.c_str();
        config.ring_capacity = 1 << 17;
        config.journal = journal.c_str();
        check(attick_engine_recover(&model, 1, &config, checkpoint_file_.c_str(), engine_.out()));
        check(attick_engine_control(engine_, control_.out()));
    }

    void start_decoder() {
        std::uint64_t sequence;
        if (check(attick_engine_recovered_decoder(engine_, decoder_.out())) == ATTICK_EMPTY) {
            check(attick_decoder_new(control_, "mold", decoder_.out()));
            check(attick_decoder_recover_from(decoder_, 1));
            // The decoder's own patience goes by the venue's clock, which races when a recording is played.
            check(attick_decoder_set_patience_ns(decoder_, INT64_MAX));
        } else if (check(attick_decoder_next_sequence(decoder_, &sequence)) == ATTICK_OK) {
            std::cout << "going on from message " << sequence << std::endl;
        }
    }

    // The decoder holds later packets back until it is given the lost ones, or told to give up.
    void recover_losses(Line &line) {
        std::uint64_t first, count;
        is_waiting_ = check(attick_decoder_missing(decoder_, &first, &count)) == ATTICK_OK;
        if (!is_waiting_) return;
        auto now = Clock::now();
        bool is_new = first != first_missing_;
        if (is_new) {
            first_missing_ = first;
            missing_since_ = now;
        }
        if (now - missing_since_ > give_up_after) {
            std::cerr << "gateway: giving up on " << count << " messages from " << first << '\n';
            report(attick_engine_give_up(engine_, decoder_));
        } else if (is_new || now - asked_at_ > ask_again_after) {
            std::array<std::uint8_t, ATTICK_MOLD_HEADER_BYTES> request;
            check(attick_decoder_request(decoder_, request.data(), request.size()));
            line.send(request);
            asked_at_ = now;
            requests_++;
        }
    }

    // A checkpoint is copied while ticks flow. It only shortens a restart: the journal alone would do.
    void take_checkpoints() {
        if (Clock::now() - checkpointed_at_ < checkpoint_every) return;
        if (checkpoint_ && check(attick_checkpoint_poll(checkpoint_)) == ATTICK_EMPTY) return;
        check(attick_control_checkpoint(control_, checkpoint_file_.c_str(), checkpoint_.out()));
        checkpointed_at_ = Clock::now();
    }

    std::string checkpoint_file_;
    Handle<AttickCheckpoint, attick_checkpoint_free> checkpoint_;
    Handle<AttickDecoder, attick_decoder_free> decoder_;
    Handle<AttickControl, attick_control_free> control_;
    Handle<AttickEngine, attick_engine_free> engine_;
    Clock::time_point checkpointed_at_;
    bool is_waiting_ = false;
    std::uint64_t first_missing_ = 0;
    Clock::time_point missing_since_;
    Clock::time_point asked_at_;
    std::uint64_t requests_ = 0;
};

std::uint16_t parse_port(std::string_view text) {
    std::uint16_t port;
    auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
    if (error == std::errc{} && end == text.data() + text.size()) return port;
    throw std::runtime_error("expected a port from 0 to 65535, found " + std::string(text));
}

}  // namespace

int main(int argc, char **argv) {
    constexpr int first_symbol = 4;
    if (argc <= first_symbol) {
        std::cerr << "usage: mold_gateway PORT FOLDER MODEL SYMBOL...\n";
        return 2;
    }
    try {
        std::uint16_t port = parse_port(argv[1]);
        Gateway gateway(argv[2], argv[3], {argv + first_symbol, argv + argc});
        Line line(port);
        gateway.run(line);
    } catch (const std::exception &error) {
        std::cerr << "gateway: " << error.what() << '\n';
        return 1;
    }
}
