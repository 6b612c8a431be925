#pragma once

namespace nnmix::bridge {

// Sets TCP_NODELAY on this process's connections that have `port` at either end. R can set it only
// as it opens one, and does not say which descriptor a connection has. Does nothing on Windows.
void send_promptly(int port);

}  // namespace nnmix::bridge
