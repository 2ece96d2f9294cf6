/* Borrows frames, clouds and messages from reeds_ros, in C11 or C++17. See docs/loans.md.
 *
 *   reeds_borrower *borrower = reeds_open(atoi(argv[1]), "detection_2d", 1);
 *   for (const reeds_event *event; (event = reeds_next(borrower));) {
 *     if (event->kind == REEDS_CREATE) reeds_subscribe(borrower, "camera", "mono8");
 *     if (event->kind == REEDS_INPUT) detect_and_publish(borrower, &event->loans[0]);
 *   }
 *   if (reeds_error(borrower)) fprintf(stderr, "%s\n", reeds_error(borrower));
 *   reeds_close(borrower);
 *
 * Use a borrower from one thread at a time. Names that end in an underscore are internal.
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef REEDS_ROS_LOAN_H
#define REEDS_ROS_LOAN_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "reeds_ros/loan.h needs a little-endian machine"
#endif

#define REEDS_LOAN_VERSION 1
#define REEDS_NO_TIMER INT64_MAX

typedef struct reeds_borrower reeds_borrower;

/* One role of one subscription. It lasts as long as its instance. */
typedef struct reeds_input {
  const char *role;
  const char *type; /* Such as "sensor_msgs/msg/Imu"; empty for a camera. */
  /* The rest is a camera's or a prompt's frames', at the preset, and otherwise empty or zero. */
  const char *encoding, *frame_id, *distortion_model;
  uint32_t width, height, bit_depth;
  double k[9], r[9], p[12]; /* As in sensor_msgs/CameraInfo. k[0] is 0 if uncalibrated. */
  const double *d;
  size_t d_count;
} reeds_input;

/* One frame, cloud, radar turn, prompt or small message. It may be copied, and lasts until the
 * next reeds_next. reeds_hold makes all of it last but `frame_id` and `message`. */
typedef struct reeds_loan {
  const reeds_input *input;
  /* Read-only: `height` rows of `width` pixels, points or echoes, of `element_bytes` each, with no
   * padding. NULL for a prompt or a small message. */
  const uint8_t *data;
  uint32_t width, height, element_bytes;
  int64_t stamp_ns;
  const char *frame_id;
  /* CDR: a small message, a reeds_ros/Prompt, a PointCloud2 without its data or a RadarScan
   * without its echoes. */
  const uint8_t *message;
  size_t message_bytes;
  /* A frame's number in its stream, and its settings: NaN where the run does not say. */
  uint64_t sequence;
  double exposure_s, gain_db;
  uint64_t id_;
} reeds_loan;

typedef enum reeds_event_kind {
  REEDS_CREATE, /* Make the instance, in place of any earlier one of its number, and subscribe. */
  REEDS_INPUT,  /* This and the next two are steps. */
  REEDS_TIMER,
  REEDS_RUN_END
} reeds_event_kind;

typedef struct reeds_event {
  reeds_event_kind kind;
  uint32_t instance;      /* Counts from 0. There is one for each preset. */
  const char *preset;     /* Such as "1280x720@10". Empty once it is known to have no camera. */
  uint32_t width, height; /* The preset's, or zero. */
  int64_t clock_ns;       /* The run's clock. */
  /* In REEDS_INPUT: what reeds_subscribe returned, and a loan for each of those roles. A prompt is
   * followed by its frames, oldest first. Answer it with its own stamp. */
  uint32_t subscription;
  const reeds_loan *loans;
  size_t loan_count;
  /* The run's static transforms, as the CDR of a tf2_msgs/TFMessage. */
  const uint8_t *tf_static;
  size_t tf_static_bytes;
} reeds_event;

/* As sensor_msgs/PointField, where 7 is FLOAT32. `datatype` is 0 if there is no such field. */
typedef struct reeds_field {
  uint32_t offset, count;
  uint8_t datatype;
  bool is_bigendian;
} reeds_field;

/* Past the end of its message a reader gives zeros and empty texts, and sets `failed`. */
typedef struct reeds_reader {
  bool failed;
  const uint8_t *cdr_;
  size_t bytes_, at_;
} reeds_reader;

/* Under `reeds evaluate`: takes over the socket. Each step will have `cores` cores to itself. */
static inline reeds_borrower *reeds_open(int socket_fd, const char *task, unsigned cores);
/* The same, with a JSON object of what the program declares, such as "{\"flops_g\": 4.1}". */
static inline reeds_borrower *reeds_open_declaring(int socket_fd, const char *task, unsigned cores,
                                                   const char *declared);
/* By hand: borrows one stream, named by role or topic, from a replay or driver that is running.
 * `preset` may be NULL for every frame as recorded. The lender's log calls the program `name`. */
static inline reeds_borrower *reeds_connect(const char *stream, const char *preset,
                                            const char *name);
/* Ends the present event and waits for the next. NULL when the lender hangs up, or on an error. */
static inline const reeds_event *reeds_next(reeds_borrower *borrower);
/* NULL, or what has ended the connection. It lasts until reeds_close. */
static inline const char *reeds_error(const reeds_borrower *borrower);
/* Hangs up, and frees everything. */
static inline void reeds_close(reeds_borrower *borrower);
/* Fails the present event's instance, with the status `crashed`. The others go on. */
static inline void reeds_fail(reeds_borrower *borrower, const char *reason);

/* In REEDS_CREATE. `roles` is one role, or cameras to take together, as in "left,right".
 * `encoding` may be NULL for mono8. Returns the subscription's number, which counts from 0. */
static inline uint32_t reeds_subscribe(reeds_borrower *borrower, const char *roles,
                                       const char *encoding);
/* In REEDS_CREATE. A parameter that is set but never read fails the instance. As a number, true is
 * 1 and false 0. As text, which lasts as long as the instance, a list or a number is its JSON. */
static inline double reeds_parameter_number(reeds_borrower *borrower, const char *name,
                                            double fallback);
static inline const char *reeds_parameter_text(reeds_borrower *borrower, const char *name,
                                               const char *fallback);
/* Asks for one REEDS_TIMER for the present instance, in place of any earlier request. */
static inline void reeds_set_timer(reeds_borrower *borrower, int64_t due_ns);

/* Keeps a loan past its step, until it has been released as often as it was held, or its instance
 * is replaced. An instance that keeps more than eight of one input fails. */
static inline void reeds_hold(reeds_borrower *borrower, const reeds_loan *loan);
static inline void reeds_release(reeds_borrower *borrower, const reeds_loan *loan);
/* Where a cloud's points have the field `name`. */
static inline reeds_field reeds_point_field(const reeds_loan *cloud, const char *name);

/* In a step. Copies a serialised message of a type such as "geometry_msgs/msg/PoseStamped". */
static inline void reeds_publish(reeds_borrower *borrower, const char *type, const void *cdr,
                                 size_t cdr_bytes);
/* In a step. Publishes a message whose fields the calls below then give, in the order of its
 * definition. A sequence is its length, as a u32, and then its elements. */
static inline void reeds_begin_message(reeds_borrower *borrower, const char *type);
static inline void reeds_write_header(reeds_borrower *borrower, int64_t stamp_ns,
                                      const char *frame_id);
static inline void reeds_write_text(reeds_borrower *borrower, const char *text);
static inline void reeds_write_u32(reeds_borrower *borrower, uint32_t value);
static inline void reeds_write_f64(reeds_borrower *borrower, double value);
/* `count` numbers of any one type, which has `size` bytes. */
static inline void reeds_write(reeds_borrower *borrower, const void *values, size_t size,
                               size_t count);

/* Reads a CDR message's fields in the same order. Texts point into the message. */
static inline reeds_reader reeds_begin_reading(const void *cdr, size_t cdr_bytes);
static inline const char *reeds_read_header(reeds_reader *reader); /* Returns its frame_id. */
static inline const char *reeds_read_text(reeds_reader *reader);
static inline uint32_t reeds_read_u32(reeds_reader *reader);
static inline double reeds_read_f64(reeds_reader *reader);
/* With NULL for `values`, it skips them. */
static inline void reeds_read(reeds_reader *reader, void *values, size_t size, size_t count);

/* ==== Everything below is the implementation. ================================================ */

enum {
  REEDS_HELLO_ = 1, REEDS_CREATED_, REEDS_DONE_, REEDS_FAILED_,
  REEDS_WELCOME_ = 16, REEDS_CREATE_, REEDS_POOL_, REEDS_CONNECT_, REEDS_TOUCH_, REEDS_STEP_
};
enum {
  REEDS_PACKET_BYTES_ = 1 << 16, REEDS_MAX_BODY_BYTES_ = 1 << 27, REEDS_MAX_OUTPUT_BYTES_ = 1 << 26,
  REEDS_MAX_NUMBER_ = 1 << 16, REEDS_MAX_REASON_BYTES_ = 1000
};
#define REEDS_BROKEN_ "the lender broke the loan protocol"
#define REEDS_NO_MEMORY_ "out of memory"
#define REEDS_ITEMS_(type, buffer) ((type *)(void *)(buffer).data)
#define REEDS_COUNT_(type, buffer) ((buffer).bytes / sizeof(type))

typedef struct { char *data; size_t bytes, capacity; } reeds_buffer_;
typedef struct { void *memory; size_t bytes, slot_bytes; } reeds_pool_;
typedef struct { reeds_input input; uint32_t subscription, pool; } reeds_source_;
typedef struct { uint64_t id; uint32_t input, slot, instance, holds; } reeds_lent_;
typedef struct {
  const char *preset; /* NULL until it is created */
  uint32_t width, height;
  int64_t timer_ns;
  reeds_buffer_ sources, allocations;
} reeds_instance_;

struct reeds_borrower {
  int socket_fd;
  bool ended, in_event, error;
  char error_text[REEDS_MAX_REASON_BYTES_];
  reeds_event event;
  int64_t start_ns;
  uint64_t last_id;
  reeds_buffer_ request, reply, instances, pools, lent, loans, tf_static;
  /* What the present event has left so far: subscriptions or outputs, and the body of FAILED. */
  reeds_buffer_ answer, failure, parameters_read;
  uint32_t subscriptions;
  size_t output_at, cdr_at;
};

/* ---- Memory ---- */

static inline bool reeds_abort_(reeds_borrower *b, const char *error) {
  if (!b->error) snprintf(b->error_text, sizeof b->error_text, "%s", error);
  b->error = true;
  return false;
}

/* Room for `more` bytes, and for the zero that keeps a buffer usable as a C string. */
static inline bool reeds_reserve_(reeds_borrower *b, reeds_buffer_ *buffer, size_t more) {
  if (more < buffer->capacity - buffer->bytes) return true;
  size_t capacity = 2 * buffer->bytes + more + 1;
  char *data = (char *)realloc(buffer->data, capacity);
  if (!data) return reeds_abort_(b, REEDS_NO_MEMORY_);
  buffer->data = data;
  buffer->capacity = capacity;
  return true;
}

/* Appends zeros if `data` is NULL. */
static inline bool reeds_append_(reeds_borrower *b, reeds_buffer_ *to, const void *data, size_t n) {
  if (!reeds_reserve_(b, to, n)) return false;
  if (data) memcpy(to->data + to->bytes, data, n);
  else memset(to->data + to->bytes, 0, n);
  to->data[to->bytes += n] = 0;
  return true;
}

static inline void reeds_print_(reeds_borrower *b, reeds_buffer_ *to, const char *text) {
  reeds_append_(b, to, text, strlen(text));
}

/* Entry `number` of a table, which grows by zeroed entries. */
static inline void *reeds_entry_(reeds_borrower *b, reeds_buffer_ *table, size_t size,
                                 uint32_t number) {
  size_t end = size * number + size;
  if (number >= REEDS_MAX_NUMBER_) reeds_abort_(b, REEDS_BROKEN_);
  else if (table->bytes < end) reeds_append_(b, table, NULL, end - table->bytes);
  return b->error ? NULL : table->data + end - size;
}

/* Zeroed memory that is freed with the instance. */
static inline void *reeds_allocate_(reeds_borrower *b, reeds_instance_ *owner, size_t bytes) {
  void *memory = calloc(bytes + 1, 1);
  if (memory && reeds_append_(b, &owner->allocations, &memory, sizeof memory)) return memory;
  free(memory);
  reeds_abort_(b, REEDS_NO_MEMORY_);
  return NULL;
}

static inline void reeds_forget_(reeds_instance_ *instance) {
  for (size_t i = 0; i < REEDS_COUNT_(void *, instance->allocations); i++)
    free(REEDS_ITEMS_(void *, instance->allocations)[i]);
  free(instance->allocations.data);
  free(instance->sources.data);
  memset(instance, 0, sizeof *instance);
}

/* ---- JSON, read in place. A value is a pointer to its first character, or NULL if absent. ---- */

/* Commas and colons say nothing that the order of the values does not. */
static inline const char *reeds_json_token_(const char *at) { return at + strspn(at, " \t\r\n,:"); }

static inline const char *reeds_json_end_(const char *at) {
  for (size_t depth = 0; *at; at = reeds_json_token_(at)) {
    if (*at == '"') {
      for (at++; *at && *at != '"'; at++) at += *at == '\\' && at[1];
      at += *at == '"';
    } else if (strchr("[{", *at)) depth++, at++;
    else if (strchr("]}", *at)) depth -= depth > 0, at++;
    else at += 1 + strcspn(at + 1, " \t\r\n,:]}");
    if (!depth) break;
  }
  return at;
}

static inline const char *reeds_json_item_(const char *at) {
  at = reeds_json_token_(at);
  return strchr("]}", *at) ? NULL : at; /* strchr finds the final zero too */
}

/* An object's items are its keys and values by turns. */
static inline const char *reeds_json_first_(const char *value) {
  return value && (*value == '[' || *value == '{') ? reeds_json_item_(value + 1) : NULL;
}

static inline const char *reeds_json_next_(const char *item) {
  return item ? reeds_json_item_(reeds_json_end_(item)) : NULL;
}

/* The number that `digits` hexadecimal digits give, or -1. */
static inline long reeds_hex_(const char *at, size_t digits) {
  char copy[5] = {0};
  for (size_t i = 0; i < digits; i++)
    if (!(copy[i] = at[i]) || !strchr("0123456789abcdefABCDEF", at[i])) return -1;
  return strtol(copy, NULL, 16);
}

/* Decodes a string's next byte or escape into UTF-8. Returns its bytes: 0 at the string's end. */
static inline size_t reeds_json_character_(const char **cursor, char out[4]) {
  const char *at = *cursor, *letters = "bfnrt", *letter;
  if (!*at || *at == '"') return 0;
  long code = *at == '\\' && at[1] == 'u' ? reeds_hex_(at + 2, 4) : -1;
  if (code < 0) {
    bool escaped = *at == '\\' && at[1];
    out[0] = at[escaped];
    if (escaped && (letter = strchr(letters, at[1]))) out[0] = "\b\f\n\r\t"[letter - letters];
    *cursor += 1 + escaped;
    return 1;
  }
  *cursor += 6;
  long low = code >> 10 == 0x36 && at[6] == '\\' && at[7] == 'u' ? reeds_hex_(at + 8, 4) : 0;
  if (low >> 10 == 0x37) code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF)), *cursor += 6;
  size_t bytes = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = bytes - 1; i; i--, code >>= 6) out[i] = (char)(0x80 | (code & 0x3F));
  out[0] = (char)(code | "\0\xC0\xE0\xF0"[bytes - 1]);
  return bytes;
}

static inline bool reeds_json_equals_(const char *string, const char *text) {
  char out[4];
  if (*string++ != '"') return false;
  for (size_t bytes; (bytes = reeds_json_character_(&string, out));)
    for (size_t i = 0; i < bytes; i++)
      if (!*text || *text++ != out[i]) return false;
  return !*text;
}

/* A null is as good as absent. */
static inline const char *reeds_json_get_(const char *object, const char *name) {
  for (const char *key = reeds_json_first_(object), *value; (value = reeds_json_next_(key));
       key = reeds_json_next_(value))
    if (reeds_json_equals_(key, name)) return *value == 'n' ? NULL : value;
  return NULL;
}

/* strtod takes its decimal point from the locale, so it is given the digits without one. */
static inline double reeds_json_number_(const char *at) {
  char plain[400]; /* The largest double has 309 digits. */
  size_t bytes = 0;
  long long exponent = 0;
  if (!at || *at == 't') return at != NULL;
  if (strchr("IN", at[*at == '-'])) return strtod(at, NULL);
  for (bool fraction = false; *at && strchr("-.0123456789", *at); at++) {
    if (*at == '.') fraction = true;
    else if (bytes < sizeof plain - 24) plain[bytes++] = *at, exponent -= fraction;
    else exponent += !fraction;
  }
  long long stated = *at == 'e' || *at == 'E' ? strtoll(at + 1, NULL, 10) : 0;
  exponent += stated < INT32_MIN ? INT32_MIN : stated > INT32_MAX ? INT32_MAX : stated;
  snprintf(plain + bytes, 24, "e%lld", exponent);
  return strtod(plain, NULL);
}

static inline int64_t reeds_json_integer_(const char *value, int64_t fallback) {
  return value ? strtoll(value, NULL, 10) : fallback;
}

/* Fills `to` as far as it has room, and returns the list's length. */
static inline size_t reeds_json_numbers_(const char *list, double *to, size_t room) {
  size_t count = 0;
  for (const char *item = reeds_json_first_(list); item; item = reeds_json_next_(item), count++)
    if (count < room) to[count] = reeds_json_number_(item);
  return count;
}

/* A string decoded, and any other value as it is written. */
static inline const char *reeds_json_text_(reeds_borrower *b, reeds_instance_ *owner,
                                           const char *value) {
  size_t most = value ? (size_t)(reeds_json_end_(value) - value) : 0;
  char *text = most ? (char *)reeds_allocate_(b, owner, most) : NULL;
  if (!text) return "";
  if (*value != '"') return (const char *)memcpy(text, value, most);
  value++;
  for (size_t end = 0, bytes; (bytes = reeds_json_character_(&value, text + end));) end += bytes;
  return text;
}

/* The length of the valid UTF-8 character at `c`, or 0. */
static inline size_t reeds_utf8_bytes_(const uint8_t *c) {
  size_t bytes = *c < 0x80 ? 1 : *c < 0xC2 ? 0 : *c < 0xE0 ? 2 : *c < 0xF0 ? 3 : *c < 0xF5 ? 4 : 0;
  int low = *c == 0xE0 ? 0xA0 : *c == 0xF0 ? 0x90 : 0x80;
  int high = *c == 0xED ? 0x9F : *c == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < bytes; i++, low = 0x80, high = 0xBF)
    if (c[i] < low || c[i] > high) return 0;
  return bytes;
}

/* Appends the characters of `text` that start within `most` bytes, as a JSON string. */
static inline void reeds_json_quote_(reeds_borrower *b, reeds_buffer_ *to, const char *text,
                                     size_t most) {
  reeds_print_(b, to, "\"");
  for (size_t at = 0, bytes; at < most && text[at]; at += bytes + !bytes) {
    const uint8_t *c = (const uint8_t *)text + at;
    char escape[8];
    bytes = reeds_utf8_bytes_(c);
    if (bytes && *c >= ' ' && *c != '"' && *c != '\\') reeds_append_(b, to, c, bytes);
    else reeds_append_(b, to, escape, (size_t)sprintf(escape, "\\u%04x", bytes ? *c : 0xFFFDu));
  }
  reeds_print_(b, to, "\"");
}

/* ---- The socket ---- */

static inline bool reeds_socket_error_(reeds_borrower *b) {
  if (errno != EBADF && errno != ENOTSOCK) return reeds_abort_(b, strerror(errno));
  return reeds_abort_(b, "the descriptor is no open socket: pass the program {socket}, and start "
                         "it with no wrapper that closes descriptors");
}

/* Leaves room in `reply` for the kind and the length. */
static inline void reeds_begin_reply_(reeds_borrower *b) {
  b->reply.bytes = 0;
  reeds_append_(b, &b->reply, NULL, 8);
}

static inline void reeds_send_(reeds_borrower *b, uint32_t kind) {
  if (b->error) return;
  uint32_t header[2] = {kind, (uint32_t)b->reply.bytes - 8};
  memcpy(b->reply.data, header, 8);
  for (size_t at = 0; at < b->reply.bytes && !b->error;) {
    size_t bytes = b->reply.bytes - at;
    if (bytes > REEDS_PACKET_BYTES_) bytes = REEDS_PACKET_BYTES_;
    if (send(b->socket_fd, b->reply.data + at, bytes, MSG_NOSIGNAL) >= 0) at += bytes;
    else if (errno == EPIPE || errno == ECONNRESET) return; /* Its reason may wait to be read. */
    else if (errno != EINTR) reeds_socket_error_(b);
  }
}

/* Appends one packet to `request`. A descriptor that comes with it replaces `fd`. */
static inline bool reeds_receive_packet_(reeds_borrower *b, int *fd) {
  if (!reeds_reserve_(b, &b->request, REEDS_PACKET_BYTES_)) return false;
  size_t control[CMSG_SPACE(sizeof(int)) / sizeof(size_t)];
  struct iovec room = {b->request.data + b->request.bytes, REEDS_PACKET_BYTES_};
  struct msghdr packet;
  memset(&packet, 0, sizeof packet);
  packet.msg_iov = &room, packet.msg_iovlen = 1;
  packet.msg_control = control, packet.msg_controllen = CMSG_LEN(sizeof(int));
  ssize_t bytes;
  do bytes = recvmsg(b->socket_fd, &packet, MSG_CMSG_CLOEXEC);
  while (bytes < 0 && (errno == EINTR || errno == ECONNRESET)); /* A reset is reported once. */
  if (bytes < 0) return reeds_socket_error_(b);
  if ((b->ended = !bytes)) return false;
  struct cmsghdr *passed = CMSG_FIRSTHDR(&packet);
  if (passed && passed->cmsg_type == SCM_RIGHTS) {
    if (*fd >= 0) close(*fd);
    memcpy(fd, CMSG_DATA(passed), sizeof *fd);
  }
  b->request.data[b->request.bytes += (size_t)bytes] = 0;
  return !(packet.msg_flags & MSG_TRUNC) || reeds_abort_(b, REEDS_BROKEN_);
}

/* `header` gets the kind and the length. The body follows it in `request`. */
static inline bool reeds_receive_(reeds_borrower *b, uint32_t header[2], int *fd) {
  b->request.bytes = 0;
  if (!reeds_receive_packet_(b, fd)) return false;
  if (b->request.bytes < 8) return reeds_abort_(b, REEDS_BROKEN_);
  memcpy(header, b->request.data, 8);
  if (header[1] > REEDS_MAX_BODY_BYTES_) return reeds_abort_(b, REEDS_BROKEN_);
  while (b->request.bytes < 8 + header[1] && b->request.bytes % REEDS_PACKET_BYTES_ == 0)
    if (!reeds_receive_packet_(b, fd)) return false;
  return b->request.bytes == 8 + header[1] || reeds_abort_(b, REEDS_BROKEN_);
}

/* ---- Requests ---- */

static inline reeds_instance_ *reeds_find_instance_(reeds_borrower *b, uint32_t number) {
  reeds_instance_ *all = REEDS_ITEMS_(reeds_instance_, b->instances);
  if (number < REEDS_COUNT_(reeds_instance_, b->instances) && all[number].preset)
    return all + number;
  reeds_abort_(b, REEDS_BROKEN_);
  return NULL;
}

/* The start of a slot, once it is sure that `bytes` of it are mapped. */
static inline const uint8_t *reeds_slot_(reeds_borrower *b, uint32_t number, uint32_t slot,
                                         uint64_t bytes) {
  if (number < REEDS_COUNT_(reeds_pool_, b->pools)) {
    const reeds_pool_ *pool = REEDS_ITEMS_(reeds_pool_, b->pools) + number;
    if (pool->slot_bytes && slot < pool->bytes / pool->slot_bytes && bytes <= pool->slot_bytes)
      return (const uint8_t *)pool->memory + slot * pool->slot_bytes;
  }
  reeds_abort_(b, REEDS_BROKEN_);
  return NULL;
}

static inline void reeds_on_welcome_(reeds_borrower *b, const char *json) {
  if (reeds_json_integer_(reeds_json_get_(json, "version"), 0) != REEDS_LOAN_VERSION)
    reeds_abort_(b, "the lender speaks another version of the loan protocol");
  b->start_ns = reeds_json_integer_(reeds_json_get_(json, "start_ns"), 0);
  const char *hex = reeds_json_get_(json, "tf_static");
  b->tf_static.bytes = 0;
  for (long value; hex && (value = reeds_hex_(hex + 1, 2)) >= 0; hex += 2)
    reeds_append_(b, &b->tf_static, &value, 1);
}

static inline void reeds_on_refusal_(reeds_borrower *b, const char *json) {
  reeds_instance_ scratch;
  memset(&scratch, 0, sizeof scratch);
  reeds_abort_(b, reeds_json_text_(b, &scratch, reeds_json_get_(json, "reason")));
  reeds_forget_(&scratch);
}

static inline bool reeds_on_pool_(reeds_borrower *b, const char *json, int fd) {
  uint32_t number = (uint32_t)reeds_json_integer_(reeds_json_get_(json, "pool"), -1);
  reeds_pool_ *pool = (reeds_pool_ *)reeds_entry_(b, &b->pools, sizeof *pool, number);
  struct stat file;
  if (!pool || pool->memory || fstat(fd, &file)) return reeds_abort_(b, REEDS_BROKEN_);
  void *memory = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) return reeds_abort_(b, "a pool cannot be mapped");
  pool->memory = memory;
  pool->bytes = (size_t)file.st_size;
  pool->slot_bytes = (size_t)reeds_json_integer_(reeds_json_get_(json, "slot_bytes"), 0);
  return true;
}

static inline bool reeds_on_touch_(reeds_borrower *b, const char *body, size_t body_bytes) {
  struct { uint32_t pool, slot; uint64_t bytes; } touch;
  if (body_bytes < sizeof touch) return reeds_abort_(b, REEDS_BROKEN_);
  memcpy(&touch, body, sizeof touch);
  const volatile uint8_t *data = reeds_slot_(b, touch.pool, touch.slot, touch.bytes);
  for (size_t at = 0; data && at < touch.bytes; at += 4096) {
    uint8_t byte = data[at];
    (void)byte;
  }
  return data != NULL;
}

static inline void reeds_describe_(reeds_borrower *b, reeds_instance_ *owner, const char *json,
                                   reeds_input *input) {
  const char *camera = reeds_json_get_(json, "camera"), *d = reeds_json_get_(camera, "d");
  input->role = reeds_json_text_(b, owner, reeds_json_get_(json, "role"));
  input->type = reeds_json_text_(b, owner, reeds_json_get_(json, "type"));
  input->encoding = reeds_json_text_(b, owner, reeds_json_get_(json, "encoding"));
  input->bit_depth = (uint32_t)reeds_json_integer_(reeds_json_get_(json, "bit_depth"), 0);
  input->frame_id = reeds_json_text_(b, owner, reeds_json_get_(camera, "frame_id"));
  input->distortion_model = reeds_json_text_(b, owner, reeds_json_get_(camera, "distortion_model"));
  input->width = (uint32_t)reeds_json_integer_(reeds_json_get_(camera, "width"), 0);
  input->height = (uint32_t)reeds_json_integer_(reeds_json_get_(camera, "height"), 0);
  reeds_json_numbers_(reeds_json_get_(camera, "k"), input->k, 9);
  reeds_json_numbers_(reeds_json_get_(camera, "r"), input->r, 9);
  reeds_json_numbers_(reeds_json_get_(camera, "p"), input->p, 12);
  size_t count = reeds_json_numbers_(d, NULL, 0);
  double *values = (double *)reeds_allocate_(b, owner, count * sizeof *values);
  input->d_count = values ? reeds_json_numbers_(d, values, count) : 0;
  input->d = values;
}

/* Returns when the instance's timer is due. */
static inline int64_t reeds_on_connect_(reeds_borrower *b, const char *json) {
  uint32_t number = (uint32_t)reeds_json_integer_(reeds_json_get_(json, "instance"), -1);
  reeds_instance_ *instance = reeds_find_instance_(b, number);
  if (!instance || instance->sources.bytes) return reeds_abort_(b, REEDS_BROKEN_);
  reeds_source_ source;
  bool has_camera = false;
  const char *list = reeds_json_first_(reeds_json_get_(json, "subscriptions"));
  for (uint32_t subscription = 0; list; list = reeds_json_next_(list), subscription++)
    for (const char *each = reeds_json_first_(list); each; each = reeds_json_next_(each)) {
      memset(&source, 0, sizeof source);
      source.subscription = subscription;
      source.pool = (uint32_t)reeds_json_integer_(reeds_json_get_(each, "pool"), UINT32_MAX);
      reeds_describe_(b, instance, each, &source.input);
      reeds_append_(b, &instance->sources, &source, sizeof source);
      has_camera = has_camera || *source.input.encoding;
    }
  if (!has_camera) instance->preset = "", instance->width = instance->height = 0;
  return instance->timer_ns;
}

static inline void reeds_begin_event_(reeds_borrower *b, reeds_event_kind kind, uint32_t number,
                                      int64_t clock_ns) {
  const reeds_instance_ *instance = reeds_find_instance_(b, number);
  if (!instance) return;
  const uint8_t *tf_static = (const uint8_t *)b->tf_static.data;
  reeds_event event = {kind, number, instance->preset, instance->width, instance->height, clock_ns,
                       0, NULL, 0, tf_static, b->tf_static.bytes};
  b->event = event;
  b->in_event = true;
  b->answer.bytes = b->failure.bytes = b->parameters_read.bytes = b->loans.bytes = b->cdr_at = 0;
  b->subscriptions = 0;
}

static inline void reeds_on_create_(reeds_borrower *b, const char *json) {
  uint32_t number = (uint32_t)reeds_json_integer_(reeds_json_get_(json, "instance"), -1);
  reeds_instance_ *made = (reeds_instance_ *)reeds_entry_(b, &b->instances, sizeof *made, number);
  if (!made) return;
  reeds_forget_(made);
  reeds_lent_ *lent = REEDS_ITEMS_(reeds_lent_, b->lent);
  size_t kept = 0;
  for (size_t i = 0; i < REEDS_COUNT_(reeds_lent_, b->lent); i++)
    if (lent[i].instance != number) lent[kept++] = lent[i];
  b->lent.bytes = kept * sizeof *lent;
  const char *width = reeds_json_first_(reeds_json_get_(json, "size"));
  made->preset = reeds_json_text_(b, made, reeds_json_get_(json, "preset"));
  made->width = (uint32_t)reeds_json_integer_(width, 0);
  made->height = (uint32_t)reeds_json_integer_(reeds_json_next_(width), 0);
  made->timer_ns = REEDS_NO_TIMER;
  reeds_begin_event_(b, REEDS_CREATE, number, b->start_ns);
}

/* Reads a PointCloud2 from its fields to its `is_bigendian`. */
static inline reeds_field reeds_read_fields_(reeds_reader *reader, const char *name) {
  reeds_field found = {0, 0, 0, false}, field = found;
  for (uint32_t left = reeds_read_u32(reader); left && !reader->failed; left--) {
    bool wanted = !strcmp(reeds_read_text(reader), name);
    field.offset = reeds_read_u32(reader);
    reeds_read(reader, &field.datatype, 1, 1);
    field.count = reeds_read_u32(reader);
    if (wanted) found = field;
  }
  uint8_t is_bigendian;
  reeds_read(reader, &is_bigendian, 1, 1);
  found.is_bigendian = is_bigendian != 0;
  return found;
}

/* Fills in the frame_id and the shape, and says whether that is of `lent_bytes`. */
static inline bool reeds_lay_out_(reeds_loan *loan, bool is_frame, uint64_t lent_bytes) {
  const reeds_input *input = loan->input;
  reeds_reader reader = reeds_begin_reading(loan->message, loan->message_bytes);
  loan->frame_id = is_frame ? input->frame_id : reeds_read_header(&reader);
  if (is_frame) {
    bool colour = !strncmp(input->encoding, "rgb", 3) || !strncmp(input->encoding, "bgr", 3);
    loan->width = input->width, loan->height = input->height;
    loan->element_bytes = (colour ? 3u : 1u) * (strstr(input->encoding, "16") ? 2u : 1u);
  } else if (!strcmp(input->type, "sensor_msgs/msg/PointCloud2")) {
    loan->height = reeds_read_u32(&reader);
    loan->width = reeds_read_u32(&reader);
    reeds_read_fields_(&reader, "");
    loan->element_bytes = reeds_read_u32(&reader);
  } else if (!strcmp(input->type, "reeds_ros/msg/RadarScan")) {
    for (int list = 0; list < 3; list++) /* azimuth_rad, time_s and range_m */
      reeds_read(&reader, NULL, 4, loan->height = reeds_read_u32(&reader));
    loan->width = reeds_read_u32(&reader);
    loan->element_bytes = 1;
  }
  uint64_t elements = (uint64_t)loan->width * loan->height;
  return elements <= UINT32_MAX && elements * loan->element_bytes == lent_bytes;
}

/* Takes the descriptor at `*at` in `request`, which is of the instance's input `number`. */
static inline bool reeds_borrow_(reeds_borrower *b, const reeds_source_ *source, uint32_t number,
                                 bool is_prompt, size_t *at) {
  struct {
    uint32_t slot, message_bytes;
    uint64_t lent_bytes;
    int64_t stamp_ns;
    uint64_t sequence;
    double exposure_s, gain_db;
  } d;
  if (b->request.bytes < *at + sizeof d) return false;
  memcpy(&d, b->request.data + *at, sizeof d);
  const uint8_t *message = (const uint8_t *)b->request.data + *at + sizeof d;
  if (b->request.bytes < (*at += sizeof d + d.message_bytes)) return false;
  reeds_loan loan = {&source->input, NULL, 0, 0, 0, d.stamp_ns, "", message, d.message_bytes,
                     d.sequence, d.exposure_s, d.gain_db, ++b->last_id};
  if (source->pool != UINT32_MAX && !is_prompt) {
    reeds_lent_ lent = {loan.id_, number, d.slot, b->event.instance, 0};
    loan.data = reeds_slot_(b, source->pool, d.slot, d.lent_bytes);
    reeds_append_(b, &b->lent, &lent, sizeof lent);
  }
  bool is_frame = *source->input.encoding && !is_prompt;
  bool is_sound = reeds_lay_out_(&loan, is_frame, loan.data ? d.lent_bytes : 0) &&
                  reeds_append_(b, &b->loans, &loan, sizeof loan);
  for (uint64_t frame = 0; is_prompt && is_sound && frame < d.sequence; frame++)
    is_sound = reeds_borrow_(b, source, number, false, at);
  return is_sound;
}

static inline bool reeds_on_step_(reeds_borrower *b, const char *body, size_t body_bytes) {
  struct { uint32_t instance; uint16_t kind, subscription; int64_t clock_ns; } step;
  if (body_bytes < sizeof step) return reeds_abort_(b, REEDS_BROKEN_);
  memcpy(&step, body, sizeof step);
  reeds_instance_ *instance = reeds_find_instance_(b, step.instance);
  if (!instance || step.kind > 2) return reeds_abort_(b, REEDS_BROKEN_);
  reeds_begin_event_(b, (reeds_event_kind)(REEDS_INPUT + step.kind), step.instance, step.clock_ns);
  if (b->event.kind == REEDS_TIMER) instance->timer_ns = REEDS_NO_TIMER;
  if (b->event.kind != REEDS_INPUT) return true;
  const reeds_source_ *sources = REEDS_ITEMS_(reeds_source_, instance->sources);
  size_t at = 8 + sizeof step;
  for (uint32_t i = 0; i < REEDS_COUNT_(reeds_source_, instance->sources); i++) {
    if (sources[i].subscription != step.subscription) continue;
    bool is_prompt = !strcmp(sources[i].input.role, "prompt");
    if (!reeds_borrow_(b, sources + i, i, is_prompt, &at)) return reeds_abort_(b, REEDS_BROKEN_);
  }
  b->event.subscription = step.subscription;
  b->event.loans = REEDS_ITEMS_(reeds_loan, b->loans);
  b->event.loan_count = REEDS_COUNT_(reeds_loan, b->loans);
  return b->event.loan_count || reeds_abort_(b, REEDS_BROKEN_);
}

/* ---- Replies ---- */

static inline void reeds_fail_as_(reeds_borrower *b, const char *status, const char *reason) {
  if (b->failure.bytes) return;
  reeds_print_(b, &b->failure, "{\"status\":\"");
  reeds_print_(b, &b->failure, status);
  reeds_print_(b, &b->failure, "\",\"reason\":");
  reeds_json_quote_(b, &b->failure, reason, REEDS_MAX_REASON_BYTES_);
  reeds_print_(b, &b->failure, "}");
}

/* Whether the present event is a step, or else REEDS_CREATE, as `step` asks. Fails it if not. */
static inline bool reeds_during_(reeds_borrower *b, bool step, const char *rule) {
  if (!b || !b->in_event || b->error) return false;
  if (step == (b->event.kind == REEDS_CREATE)) reeds_fail(b, rule);
  return step != (b->event.kind == REEDS_CREATE);
}

static inline reeds_instance_ *reeds_present_(reeds_borrower *b) {
  return REEDS_ITEMS_(reeds_instance_, b->instances) + b->event.instance;
}

static inline const char *reeds_parameters_(reeds_borrower *b) {
  return reeds_json_get_(reeds_json_token_(b->request.data + 8), "parameters");
}

static inline const char *reeds_parameter_(reeds_borrower *b, const char *name) {
  if (!reeds_during_(b, false, "parameters can be read only in REEDS_CREATE")) return NULL;
  reeds_append_(b, &b->parameters_read, name, strlen(name) + 1);
  return reeds_json_get_(reeds_parameters_(b), name);
}

static inline void reeds_fail_parameter_(reeds_borrower *b, const char *name, const char *fault) {
  char reason[REEDS_MAX_REASON_BYTES_];
  snprintf(reason, sizeof reason, "the parameter '%.500s' %.100s", name, fault);
  reeds_fail(b, reason);
}

static inline void reeds_check_parameters_(reeds_borrower *b) {
  const reeds_buffer_ *names = &b->parameters_read;
  const char *key = reeds_json_first_(reeds_parameters_(b));
  for (; key && !b->failure.bytes; key = reeds_json_next_(reeds_json_next_(key))) {
    size_t at = 0;
    while (at < names->bytes && !reeds_json_equals_(key, names->data + at))
      at += strlen(names->data + at) + 1;
    if (at == names->bytes)
      reeds_fail_parameter_(b, reeds_json_text_(b, reeds_present_(b), key), "is never read");
  }
}

static inline void reeds_begin_done_(reeds_borrower *b, int64_t timer_ns) {
  reeds_begin_reply_(b);
  reeds_append_(b, &b->reply, &timer_ns, 8);
  reeds_append_(b, &b->reply, NULL, 4);
}

/* Gives back what the present instance does not hold, and ends DONE with its outputs. */
static inline void reeds_end_step_(reeds_borrower *b) {
  reeds_begin_done_(b, reeds_present_(b)->timer_ns);
  reeds_lent_ *lent = REEDS_ITEMS_(reeds_lent_, b->lent);
  uint32_t kept = 0, released = 0;
  for (size_t i = 0; i < REEDS_COUNT_(reeds_lent_, b->lent); i++) {
    uint32_t release[2] = {lent[i].input, lent[i].slot};
    if (lent[i].holds || lent[i].instance != b->event.instance) lent[kept++] = lent[i];
    else released += reeds_append_(b, &b->reply, release, sizeof release);
  }
  b->lent.bytes = kept * sizeof *lent;
  if (!b->error) memcpy(b->reply.data + 16, &released, 4);
  reeds_append_(b, &b->reply, b->answer.data, b->answer.bytes);
  reeds_send_(b, REEDS_DONE_);
}

static inline void reeds_send_failure_(reeds_borrower *b) {
  reeds_begin_reply_(b);
  reeds_append_(b, &b->reply, b->failure.data, b->failure.bytes);
  reeds_send_(b, REEDS_FAILED_);
}

static inline void reeds_end_creation_(reeds_borrower *b) {
  reeds_begin_reply_(b);
  reeds_print_(b, &b->reply, "{\"subscriptions\":[");
  reeds_append_(b, &b->reply, b->answer.data, b->answer.bytes);
  reeds_print_(b, &b->reply, "]}");
  reeds_send_(b, REEDS_CREATED_);
}

static inline void reeds_end_event_(reeds_borrower *b) {
  if (b->event.kind == REEDS_CREATE) reeds_check_parameters_(b);
  b->in_event = false;
  if (b->failure.bytes) reeds_send_failure_(b);
  else if (b->event.kind == REEDS_CREATE) reeds_end_creation_(b);
  else reeds_end_step_(b);
}

/* Answers a request, unless it starts an event. */
static inline void reeds_dispatch_(reeds_borrower *b, uint32_t kind, size_t bytes, int fd) {
  const char *body = b->request.data + 8;
  int64_t timer_ns = REEDS_NO_TIMER;
  switch (kind) {
    case REEDS_STEP_: reeds_on_step_(b, body, bytes); return;
    case REEDS_CREATE_: reeds_on_create_(b, reeds_json_token_(body)); return;
    case REEDS_FAILED_: reeds_on_refusal_(b, reeds_json_token_(body)); return;
    case REEDS_WELCOME_: reeds_on_welcome_(b, reeds_json_token_(body)); break;
    case REEDS_POOL_: reeds_on_pool_(b, reeds_json_token_(body), fd); break;
    case REEDS_CONNECT_: timer_ns = reeds_on_connect_(b, reeds_json_token_(body)); break;
    case REEDS_TOUCH_: reeds_on_touch_(b, body, bytes); break;
    default: break;
  }
  reeds_begin_done_(b, timer_ns);
  reeds_send_(b, REEDS_DONE_);
}

/* ---- The interface ---- */

/* Leaves HELLO open for more keys. */
static inline reeds_borrower *reeds_begin_hello_(int socket_fd, unsigned cores) {
  reeds_borrower *b = (reeds_borrower *)calloc(1, sizeof *b);
  char start[64];
  if (!b) return NULL;
  b->socket_fd = socket_fd;
  fcntl(socket_fd, F_SETFD, FD_CLOEXEC);
  snprintf(start, sizeof start, "{\"version\":%d,\"cores\":%u", REEDS_LOAN_VERSION, cores);
  reeds_begin_reply_(b);
  reeds_print_(b, &b->reply, start);
  return b;
}

static inline reeds_borrower *reeds_end_hello_(reeds_borrower *b, const char *key,
                                               const char *value) {
  if (!b) return NULL;
  reeds_print_(b, &b->reply, key);
  reeds_json_quote_(b, &b->reply, value, SIZE_MAX);
  reeds_print_(b, &b->reply, "}");
  reeds_send_(b, REEDS_HELLO_);
  return b;
}

static inline reeds_borrower *reeds_open(int socket_fd, const char *task, unsigned cores) {
  return reeds_end_hello_(reeds_begin_hello_(socket_fd, cores), ",\"task\":", task);
}

static inline reeds_borrower *reeds_open_declaring(int socket_fd, const char *task, unsigned cores,
                                                   const char *declared) {
  reeds_borrower *b = reeds_begin_hello_(socket_fd, cores);
  if (!b) return NULL;
  reeds_print_(b, &b->reply, ",\"declared\":");
  reeds_print_(b, &b->reply, declared ? declared : "{}");
  return reeds_end_hello_(b, ",\"task\":", task);
}

static inline reeds_borrower *reeds_connect(const char *stream, const char *preset,
                                            const char *name) {
  reeds_borrower *b = reeds_begin_hello_(-1, 1);
  if (!b) return NULL;
  const char *variable = getenv("ROS_DOMAIN_ID");
  int domain = variable ? atoi(variable) : 0;
  struct sockaddr_un address = {AF_UNIX, {0}};
  int name_bytes = snprintf(address.sun_path + 1, 107, "reeds_ros:%d:%.80s", domain, stream);
  socklen_t bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)name_bytes);
  char absent[160];
  snprintf(absent, sizeof absent, "nobody lends %.80s in ROS domain %d", stream, domain);
  b->socket_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (b->socket_fd < 0) reeds_abort_(b, strerror(errno));
  else if (strlen(stream) > 80) reeds_abort_(b, "a topic of over 80 bytes must be named by role");
  else if (connect(b->socket_fd, (struct sockaddr *)&address, bytes)) reeds_abort_(b, absent);
  reeds_print_(b, &b->reply, ",\"name\":");
  reeds_json_quote_(b, &b->reply, name, 200);
  return reeds_end_hello_(b, ",\"preset\":", preset ? preset : "source@native");
}

static inline const reeds_event *reeds_next(reeds_borrower *b) {
  if (!b) return NULL;
  if (b->in_event && !b->error) reeds_end_event_(b);
  while (!b->in_event && !b->ended && !b->error) {
    uint32_t header[2] = {0, 0};
    int fd = -1;
    if (reeds_receive_(b, header, &fd)) reeds_dispatch_(b, header[0], header[1], fd);
    if (fd >= 0) close(fd);
  }
  return b->in_event && !b->error ? &b->event : NULL;
}

static inline const char *reeds_error(const reeds_borrower *b) {
  return !b ? REEDS_NO_MEMORY_ : b->error ? b->error_text : NULL;
}

static inline void reeds_close(reeds_borrower *b) {
  if (!b) return;
  if (b->in_event && b->failure.bytes) reeds_send_failure_(b);
  close(b->socket_fd);
  for (size_t i = 0; i < REEDS_COUNT_(reeds_instance_, b->instances); i++)
    reeds_forget_(REEDS_ITEMS_(reeds_instance_, b->instances) + i);
  const reeds_pool_ *pools = REEDS_ITEMS_(reeds_pool_, b->pools);
  for (size_t i = 0; i < REEDS_COUNT_(reeds_pool_, b->pools); i++)
    if (pools[i].memory) munmap(pools[i].memory, pools[i].bytes);
  reeds_buffer_ buffers[] = {b->request, b->reply, b->instances, b->pools, b->lent, b->loans,
                             b->tf_static, b->answer, b->failure, b->parameters_read};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) free(buffers[i].data);
  free(b);
}

static inline void reeds_fail(reeds_borrower *b, const char *reason) {
  if (b && b->in_event) reeds_fail_as_(b, "crashed", reason);
}

static inline uint32_t reeds_subscribe(reeds_borrower *b, const char *roles, const char *encoding) {
  if (!reeds_during_(b, false, "subscriptions can be made only in REEDS_CREATE")) return 0;
  reeds_print_(b, &b->answer, b->subscriptions ? ",{\"encoding\":" : "{\"encoding\":");
  reeds_json_quote_(b, &b->answer, encoding ? encoding : "mono8", SIZE_MAX);
  reeds_print_(b, &b->answer, ",\"roles\":[");
  for (bool first = true; *(roles += strspn(roles, ", ")); first = false) {
    size_t bytes = strcspn(roles, ", ");
    reeds_print_(b, &b->answer, first ? "" : ",");
    reeds_json_quote_(b, &b->answer, roles, bytes);
    roles += bytes;
  }
  reeds_print_(b, &b->answer, "]}");
  return b->subscriptions++;
}

static inline double reeds_parameter_number(reeds_borrower *b, const char *name, double fallback) {
  const char *value = reeds_parameter_(b, name);
  if (value && !strchr("\"[{", *value)) return reeds_json_number_(value);
  if (value) reeds_fail_parameter_(b, name, "must be a number");
  return fallback;
}

static inline const char *reeds_parameter_text(reeds_borrower *b, const char *name,
                                               const char *fallback) {
  const char *value = reeds_parameter_(b, name);
  return value ? reeds_json_text_(b, reeds_present_(b), value) : fallback;
}

static inline void reeds_set_timer(reeds_borrower *b, int64_t due_ns) {
  if (b && b->in_event) reeds_present_(b)->timer_ns = due_ns;
}

static inline reeds_lent_ *reeds_find_loan_(reeds_borrower *b, const reeds_loan *loan) {
  for (size_t i = 0; b && i < REEDS_COUNT_(reeds_lent_, b->lent); i++)
    if (REEDS_ITEMS_(reeds_lent_, b->lent)[i].id == loan->id_)
      return REEDS_ITEMS_(reeds_lent_, b->lent) + i;
  return NULL;
}

static inline void reeds_hold(reeds_borrower *b, const reeds_loan *loan) {
  reeds_lent_ *lent = reeds_find_loan_(b, loan);
  if (lent) lent->holds++;
  else reeds_fail(b, "reeds_hold was given a small message, or a loan that has ended");
}

static inline void reeds_release(reeds_borrower *b, const reeds_loan *loan) {
  reeds_lent_ *lent = reeds_find_loan_(b, loan);
  if (lent && lent->holds) lent->holds--;
}

static inline reeds_field reeds_point_field(const reeds_loan *cloud, const char *name) {
  bool is_cloud = !strcmp(cloud->input->type, "sensor_msgs/msg/PointCloud2");
  reeds_reader reader = reeds_begin_reading(cloud->message, is_cloud ? cloud->message_bytes : 0);
  reeds_read_header(&reader);
  reeds_read(&reader, NULL, 4, 2);
  return reeds_read_fields_(&reader, name);
}

/* Appends to the last output, and brings its length up to date. */
static inline void reeds_extend_output_(reeds_borrower *b, const void *data, size_t bytes) {
  if (bytes > REEDS_MAX_OUTPUT_BYTES_ || b->answer.bytes + bytes > REEDS_MAX_OUTPUT_BYTES_)
    reeds_fail_as_(b, "invalid_output", "one step published over 64 MiB");
  if (b->failure.bytes || !reeds_append_(b, &b->answer, data, bytes)) return;
  uint32_t cdr_bytes = (uint32_t)(b->answer.bytes - b->cdr_at);
  memcpy(b->answer.data + b->output_at + 4, &cdr_bytes, 4);
}

static inline bool reeds_begin_output_(reeds_borrower *b, const char *type, const void *cdr,
                                       size_t cdr_bytes) {
  if (!reeds_during_(b, true, "a result can be published only in a step")) return false;
  uint32_t lengths[2] = {(uint32_t)strlen(type), 0};
  b->output_at = b->answer.bytes;
  if (!reeds_append_(b, &b->answer, lengths, sizeof lengths)) return false;
  reeds_print_(b, &b->answer, type);
  b->cdr_at = b->answer.bytes;
  reeds_extend_output_(b, cdr, cdr_bytes);
  return true;
}

static inline void reeds_publish(reeds_borrower *b, const char *type, const void *cdr,
                                 size_t cdr_bytes) {
  if (reeds_begin_output_(b, type, cdr, cdr_bytes)) b->cdr_at = 0;
}

static inline void reeds_begin_message(reeds_borrower *b, const char *type) {
  reeds_begin_output_(b, type, "\0\1\0", 4); /* little-endian CDR */
}

/* CDR aligns each number to its size, counting from the end of the message's first four bytes. */
static inline size_t reeds_padding_(size_t at, size_t size, size_t count) {
  return count && size ? (size - (at - 4) % size) % size : 0;
}

static inline void reeds_write(reeds_borrower *b, const void *values, size_t size, size_t count) {
  if (!b || !b->in_event || b->error) return;
  if (!b->cdr_at) reeds_fail(b, "a field was written before reeds_begin_message");
  reeds_extend_output_(b, NULL, reeds_padding_(b->answer.bytes - b->cdr_at, size, count));
  reeds_extend_output_(b, values, count > REEDS_MAX_OUTPUT_BYTES_ ? count : size * count);
}

static inline void reeds_write_u32(reeds_borrower *b, uint32_t v) { reeds_write(b, &v, 4, 1); }
static inline void reeds_write_f64(reeds_borrower *b, double v) { reeds_write(b, &v, 8, 1); }

static inline void reeds_write_text(reeds_borrower *b, const char *text) {
  reeds_write_u32(b, (uint32_t)strlen(text) + 1);
  reeds_write(b, text, 1, strlen(text) + 1);
}

static inline void reeds_write_header(reeds_borrower *b, int64_t stamp_ns, const char *frame_id) {
  int64_t billion = 1000000000, nanoseconds = stamp_ns % billion;
  reeds_write_u32(b, (uint32_t)(stamp_ns / billion - (nanoseconds < 0)));
  reeds_write_u32(b, (uint32_t)((nanoseconds + billion) % billion));
  reeds_write_text(b, frame_id);
}

static inline reeds_reader reeds_begin_reading(const void *cdr, size_t cdr_bytes) {
  reeds_reader reader = {cdr_bytes < 4, (const uint8_t *)cdr, cdr_bytes, 4};
  return reader;
}

static inline void reeds_read(reeds_reader *r, void *values, size_t size, size_t count) {
  size_t at = r->at_ + reeds_padding_(r->at_, size, count);
  r->failed = r->failed || !size || at > r->bytes_ || count > (r->bytes_ - at) / size;
  if (!r->failed) r->at_ = at + size * count;
  for (size_t i = 0; values && i < size * count; i++) /* The second byte is odd if little-endian. */
    ((uint8_t *)values)[i] = r->failed ? 0 : r->cdr_[at + (r->cdr_[1] & 1 ? i : i ^ (size - 1))];
}

static inline uint32_t reeds_read_u32(reeds_reader *r) {
  uint32_t value;
  reeds_read(r, &value, 4, 1);
  return value;
}

static inline double reeds_read_f64(reeds_reader *r) {
  double value;
  reeds_read(r, &value, 8, 1);
  return value;
}

static inline const char *reeds_read_text(reeds_reader *r) {
  uint32_t bytes = reeds_read_u32(r);
  reeds_read(r, NULL, 1, bytes);
  r->failed = r->failed || (bytes && r->cdr_[r->at_ - 1]);
  return r->failed || !bytes ? "" : (const char *)r->cdr_ + r->at_ - bytes;
}

static inline const char *reeds_read_header(reeds_reader *r) {
  reeds_read(r, NULL, 4, 2);
  return reeds_read_text(r);
}

#endif /* REEDS_ROS_LOAN_H */
