/* Where inet_pton is declared. */
#ifndef BS_NETWORK_H
#define BS_NETWORK_H

#ifdef _WIN32
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#include <sys/socket.h>
#endif

#endif
