/* Prints each prompt with its frames, and answers it with no box. */
#include <inttypes.h>
#include <reeds_ros/loan.h>

int main(int argc, char **argv) {
  reeds_borrower *borrower =
      reeds_open_declaring(atoi(argv[argc - 1]), "grounding", 1, "{\"flops_g\": 4.5}");
  for (const reeds_event *event; (event = reeds_next(borrower));) {
    if (event->kind == REEDS_CREATE) reeds_subscribe(borrower, "prompt", "mono8");
    if (event->kind != REEDS_INPUT) continue;
    const reeds_loan *prompt = event->loans;
    reeds_reader reader = reeds_begin_reading(prompt->message, prompt->message_bytes);
    reeds_read_header(&reader);
    printf("NOTE {\"id\": \"%s\", \"frames\": [", reeds_read_text(&reader));
    for (size_t i = 1; i < event->loan_count; i++) {
      const reeds_loan *frame = event->loans + i;
      int last = frame->data[frame->width * frame->height - 1];
      printf("%s[%" PRId64 ", %d]", i > 1 ? ", " : "", frame->stamp_ns, last);
    }
    printf("]}\n");
    fflush(stdout);
    reeds_begin_message(borrower, "vision_msgs/msg/Detection2DArray");
    reeds_write_header(borrower, prompt->stamp_ns, "");
    reeds_write_u32(borrower, 0);
  }
  reeds_close(borrower);
}
