#include "bridge/sockets.h"

#ifndef _WIN32
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/select.h>
#include <sys/socket.h>
#endif

namespace nnmix::bridge {

void send_promptly([[maybe_unused]] int port) {
#ifndef _WIN32
  // R's sockets are IPv4, and it waits on them with select().
  for (int descriptor = 0; descriptor < FD_SETSIZE; ++descriptor) {
    const auto has_port = [&](auto name_of) {
      sockaddr_in address{};
      socklen_t size = sizeof address;
      return name_of(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
             address.sin_family == AF_INET && ntohs(address.sin_port) == port;
    };
    const int on = 1;
    if (has_port(getsockname) || has_port(getpeername)) {
      setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
  }
#endif
}

}  // namespace nnmix::bridge
