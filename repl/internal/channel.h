// Requests and replies on a socket. Each function returns false if the other end has gone.
#pragma once

#include <reel/repl/internal/protocol.h>

namespace reel::repl {

bool send_message(int socket, Request request);
bool send_message(int socket, Reply reply);
bool receive_message(int socket, Request& request);
bool receive_message(int socket, Reply& reply);

}  // namespace reel::repl
