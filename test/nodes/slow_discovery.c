/* For LD_PRELOAD. Makes a process meet the race that `middleware.py` describes, as on a busy
 * machine: it lets go of its discovery listener only while a callback is under way.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#define REMOVE_ENTITY "_ZN14rmw_dds_common10GraphCache13remove_entityERK9rmw_gid_sb"
#define SET_LISTENER                                                                            \
  "_ZN8eprosima7fastdds3dds17DomainParticipant12set_listenerEPNS1_25DomainParticipantListenerE" \
  "RKNS1_10StatusMaskENSt6chrono8durationIlSt5ratioILl1ELl1EEEE"

static atomic_bool is_leaving, is_in_callback;

static void *real(const char *library, const char *name) {
  return dlsym(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), name);
}

bool remove_entity(void *cache, void *gid, bool is_reader) __asm__(REMOVE_ENTITY);

bool remove_entity(void *cache, void *gid, bool is_reader) {
  bool (*call)(void *, void *, bool) = real("librmw_dds_common.so", REMOVE_ENTITY);
  if (is_leaving && !atomic_exchange(&is_in_callback, true)) usleep(500000);
  return call(cache, gid, is_reader);
}

int set_listener(void *participant, void *listener, void *mask, long limit_s) __asm__(SET_LISTENER);

int set_listener(void *participant, void *listener, void *mask, long limit_s) {
  int (*call)(void *, void *, void *, long) = real("libfastrtps.so.2.14", SET_LISTENER);
  if (!listener && !atomic_exchange(&is_leaving, true)) {
    while (!is_in_callback) usleep(1000);
    fputs("it leaves during a callback\n", stderr);
  }
  return call(participant, listener, mask, limit_s);
}
