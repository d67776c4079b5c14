#include "http.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <iostream>
#include <thread>
#include <vector>

namespace http {
namespace {

namespace beast = boost::beast;
using boost::asio::ip::tcp;

std::string_view view_of(beast::string_view text) { return {text.data(), text.size()}; }

void converse(tcp::socket& client, std::span<char> buffer,
              const std::function<response(const request&)>& answer) {
  beast::flat_buffer received;
  for (bool stays_open = true; stays_open;) {
    beast::http::request_parser<beast::http::span_body<char>> parser;
    auto& message = parser.get();
    message.body() = {buffer.data(), buffer.size()};
    parser.body_limit(buffer.size());
    beast::error_code error;
    beast::http::read(client, received, parser, error);
    if (error == beast::http::error::end_of_stream) return;
    // What is left of the span is the part that was not filled.
    const response made = error ? response{400, error.message() + "\n"}
                                : answer({view_of(message.target()), view_of(message["Authorization"]),
                                          buffer.first(buffer.size() - message.body().size())});
    beast::http::response<beast::http::string_body> reply{static_cast<beast::http::status>(made.status), 11,
                                                          made.body};
    reply.keep_alive(!error && message.keep_alive());
    reply.prepare_payload();
    beast::http::write(client, reply, error);
    stays_open = !error && reply.keep_alive();
  }
}

}  // namespace

void serve(unsigned short port, std::span<const std::span<char>> buffers,
           const std::function<response(const request&)>& answer) {
  boost::asio::io_context context;
  tcp::acceptor listener{context, {boost::asio::ip::address_v4::loopback(), port}};
  std::cout << "listening on http://127.0.0.1:" << listener.local_endpoint().port() << std::endl;
  std::vector<std::jthread> threads;
  for (const std::span<char> buffer : buffers) {
    threads.emplace_back([&, buffer] {
      for (beast::error_code error;;) {
        tcp::socket client = listener.accept(error);
        if (!error) converse(client, buffer, answer);
      }
    });
  }
}

}  // namespace http
