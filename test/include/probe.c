/* A borrower that prints what it is given, as JSON. Parameters say what it takes and does.
 *
 *   probe SOCKET               under a lender that started it
 *   probe STREAM PRESET ROLE   by hand
 */
#include <inttypes.h>
#include <locale.h>
#include <reeds_ros/loan.h>

enum { MOST_INSTANCES = 16, MOST_HELD = 32 };

static struct {
  const char *fault;
  size_t hold, held, pad, steps;
  int64_t period_ns;
  reeds_loan loans[MOST_HELD];
} instances[MOST_INSTANCES], *self;
static reeds_borrower *borrower;
static const char *default_roles = "camera";

static size_t bounded(const char *name, double most) {
  double value = reeds_parameter_number(borrower, name, 0);
  return value > 0 && value <= most ? (size_t)value : 0;
}

static void show_hex(const char *key, const void *data, size_t bytes) {
  printf(", \"%s\": \"", key);
  for (size_t i = 0; i < bytes; i++) printf("%02x", ((const uint8_t *)data)[i]);
  printf("\"");
}

static void show_text(const char *key, const char *text) { printf(", \"%s\": \"%s\"", key, text); }
static void show_integer(const char *key, int64_t n) { printf(", \"%s\": %" PRId64, key, n); }

static uint32_t adler32(const reeds_loan *loan) {
  uint32_t low = 1, high = 0;
  for (size_t i = 0; i < (size_t)loan->width * loan->height * loan->element_bytes; i++)
    high = (high + (low = (low + loan->data[i]) % 65521)) % 65521;
  return high << 16 | low;
}

static void create(const reeds_event *event) {
  self->held = self->steps = 0;
  self->fault = reeds_parameter_text(borrower, "fault", "");
  if (event->width != bounded("faulty_width", 1e6)) self->fault = "";
  self->hold = bounded("hold", MOST_HELD - 1);
  self->pad = bounded("pad", 1e6);
  self->period_ns = (int64_t)bounded("period_ns", 1e12);
  if (self->period_ns) reeds_set_timer(borrower, event->clock_ns + self->period_ns);
  const char *also = reeds_parameter_text(borrower, "also", NULL);
  reeds_subscribe(borrower, reeds_parameter_text(borrower, "roles", default_roles),
                  reeds_parameter_text(borrower, "encoding", NULL));
  if (also) show_integer("also", reeds_subscribe(borrower, also, NULL));
  const char *text = reeds_parameter_text(borrower, reeds_parameter_text(borrower, "key", "t"), "");
  double number = reeds_parameter_number(borrower, "number", -1);
  show_hex("text", text, strlen(text));
  show_hex("number", &number, sizeof number);
  show_text("decimal_point", localeconv()->decimal_point);
  show_hex("tf_static", event->tf_static, event->tf_static_bytes);
  show_integer("width", event->width);
  show_integer("height", event->height);
  if (!strcmp(self->fault, "publish_early")) reeds_begin_message(borrower, "std_msgs/msg/Empty");
}

static void show_loan(const reeds_loan *loan) {
  const reeds_input *input = loan->input;
  printf("{\"shape\": [%u, %u, %u]", loan->height, loan->width, loan->element_bytes);
  show_text("role", input->role);
  show_hex("frame_id", loan->frame_id, strlen(loan->frame_id));
  show_integer("stamp_ns", loan->stamp_ns);
  show_integer("adler32", adler32(loan));
  show_integer("bit_depth", input->bit_depth);
  show_text("distortion_model", input->distortion_model);
  show_hex("k", input->k, sizeof input->k);
  show_hex("r", input->r, sizeof input->r);
  show_hex("p", input->p, sizeof input->p);
  show_hex("d", input->d, input->d_count * sizeof(double));
  show_hex("exposure_s", &loan->exposure_s, sizeof(double));
  reeds_field time = reeds_point_field(loan, "time");
  printf(", \"time\": [%u, %u, %u]", time.offset, time.datatype, time.count);
  show_integer("absent_field", reeds_point_field(loan, "absent").datatype);
  if (!strcmp(input->type, "sensor_msgs/msg/Imu")) {
    reeds_reader reader = reeds_begin_reading(loan->message, loan->message_bytes);
    reeds_read_header(&reader);
    reeds_read(&reader, NULL, sizeof(double), 4 + 9 + 3 + 9 + 2);
    double upward = reeds_read_f64(&reader);
    show_hex("upward", &upward, sizeof upward);
    reeds_read(&reader, NULL, sizeof(double), 9);
    show_integer("failed_within", reader.failed);
    reeds_read_u32(&reader);
    show_integer("failed_beyond", reader.failed);
  }
  printf("}");
}

/* A pose whose frame_id has `pad` letters, and whose x counts the steps. */
static void answer(const reeds_loan *loan) {
  const double rest[6] = {0, 0, 0, 0, 0, 1};
  char *frame_id = calloc(self->pad + 1, 1);
  reeds_begin_message(borrower, "geometry_msgs/msg/PoseStamped");
  reeds_write_header(borrower, loan->stamp_ns, memset(frame_id, 'a', self->pad));
  reeds_write_f64(borrower, (double)self->steps++);
  reeds_write(borrower, rest, sizeof(double), 6);
  free(frame_id);
}

static void misbehave(const reeds_loan *loan) {
  const char *pose = "geometry_msgs/msg/PoseStamped";
  if (!strcmp(self->fault, "fail")) reeds_fail(borrower, "no \"boat\"\\\n\xC3\xA5\xFF\xED\xA0\x80");
  if (!strcmp(self->fault, "subscribe_late")) reeds_subscribe(borrower, "imu", NULL);
  if (!strcmp(self->fault, "garbage")) reeds_publish(borrower, pose, "\0\1\0\0garbage", 11);
  if (!strcmp(self->fault, "flood")) reeds_write(borrower, NULL, 1, (1 << 26) + 1);
  if (!strcmp(self->fault, "hoard")) reeds_hold(borrower, loan);
}

static void take(const reeds_event *event) {
  const reeds_loan *first = event->loans;
  show_integer("subscription", event->subscription);
  printf(", \"loans\": [");
  for (size_t i = 0; i < event->loan_count; i++) printf(i ? ", " : ""), show_loan(event->loans + i);
  printf("]");
  if (self->hold) {
    reeds_hold(borrower, first);
    self->loans[self->held++] = *first;
  }
  if (self->held > self->hold) {
    show_integer("oldest", adler32(self->loans));
    reeds_release(borrower, self->loans);
    memmove(self->loans, self->loans + 1, --self->held * sizeof(reeds_loan));
  }
  if (!event->subscription) answer(first);
  if (event->subscription == 3) /* Only the scripted lender has so many. */
    reeds_publish(borrower, first->input->type, first->message, first->message_bytes);
  if (self->steps >= 3) misbehave(first);
}

int main(int argc, char **argv) {
  setlocale(LC_NUMERIC, "");
  if (argc == 4) default_roles = argv[3];
  borrower = argc == 4 ? reeds_connect(argv[1], argv[2], "probe")
                       : reeds_open(atoi(argv[1]), "odometry", 1);
  for (const reeds_event *event; (event = reeds_next(borrower));) {
    self = instances + event->instance % MOST_INSTANCES;
    if (event->instance >= MOST_INSTANCES) break;
    printf("NOTE {\"preset\": \"%s\"", *event->preset ? event->preset : "None");
    show_integer("kind", event->kind);
    show_integer("clock_ns", event->clock_ns);
    if (event->kind == REEDS_CREATE) create(event);
    if (event->kind == REEDS_INPUT) take(event);
    if (event->kind == REEDS_TIMER) reeds_set_timer(borrower, event->clock_ns + self->period_ns);
    printf("}\n");
    fflush(stdout);
  }
  bool failed = reeds_error(borrower);
  if (failed) fprintf(stderr, "error: %s\n", reeds_error(borrower));
  reeds_close(borrower);
  return failed ? 3 : 0;
}
