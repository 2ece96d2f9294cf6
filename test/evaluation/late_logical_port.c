/* For LD_PRELOAD. Makes Fast DDS lose the race that `connections.py` describes, as a busy machine
 * does now and then: the thread that begins a TCP connection is held up before its next statement.
 *
 * FIRST_PORT  The process listens on the first free port from here. Of two, the lower one connects.
 * DELAYS      A folder. Each connection that is held up uses up one of its files 0 to 9.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ADD_LOGICAL_PORT \
  "_ZN8eprosima7fastdds4rtps18TCPChannelResource16add_logical_portEtPNS1_18RTCPMessageManagerE"

static __thread int has_connected;

static int is_tcp(int fd, const struct sockaddr *address) {
  int type = 0;
  socklen_t size = sizeof type;
  getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size);
  return address->sa_family == AF_INET && type == SOCK_STREAM;
}

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size) {
  if (!is_tcp(fd, address.__sockaddr__)) return syscall(SYS_bind, fd, address, size);
  struct sockaddr_in chosen = *address.__sockaddr_in__;
  int no = 0; /* or two that do not listen yet could take the same port */
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &no, sizeof no);
  for (int port = atoi(getenv("FIRST_PORT")); port < 65536; port++) {
    chosen.sin_port = htons(port);
    if (syscall(SYS_bind, fd, &chosen, size) == 0) return 0;
  }
  return -1;
}

int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size) {
  has_connected = is_tcp(fd, address.__sockaddr__);
  return syscall(SYS_connect, fd, address, size);
}

static int takes_a_delay(void) {
  char path[4096];
  for (int number = 0; number < 10; number++) {
    snprintf(path, sizeof path, "%s/%d", getenv("DELAYS"), number);
    if (unlink(path) == 0) return 1;
  }
  return 0;
}

void add_logical_port(void *channel, uint16_t port, void *manager) __asm__(ADD_LOGICAL_PORT);

void add_logical_port(void *channel, uint16_t port, void *manager) {
  void *library = dlopen("libfastrtps.so.2.14", RTLD_LAZY | RTLD_NOLOAD);
  void (*real)(void *, uint16_t, void *) = dlsym(library, ADD_LOGICAL_PORT);
  if (has_connected && takes_a_delay()) sleep(2);
  has_connected = 0;
  real(channel, port, manager);
}
