// The detector of ../harbour.py, with neither ROS nor OpenCV.
#include <reeds_ros/loan.h>

#include <algorithm>
#include <iostream>
#include <utility>
#include <vector>

struct Patch {
  int left, top, right, bottom, pixels;
};

// The largest patch of touching light pixels below the sky; if there is none, the whole frame.
static Patch find_boat(const reeds_loan &frame) {
  const int width = frame.width, height = frame.height;
  std::vector<uint8_t> unseen(frame.data, frame.data + width * height);
  std::vector<std::pair<int, int>> edge;
  const auto visit = [&](int x, int y) {
    if (x < 0 || x >= width || y < 0 || y >= height || unseen[y * width + x] < 140) return;
    unseen[y * width + x] = 0;
    edge.emplace_back(x, y);
  };
  Patch best{0, 0, width, height, 0};
  for (int top = 0; top < height; top++) {
    for (int left = 0; left < width; left++) {
      Patch patch{left, top, left, top, 0};
      for (visit(left, top); !edge.empty(); patch.pixels++) {
        const auto [x, y] = edge.back();
        edge.pop_back();
        patch.left = std::min(patch.left, x);
        patch.right = std::max(patch.right, x + 1);
        patch.bottom = std::max(patch.bottom, y + 1);
        for (int near = 0; near < 9; near++) visit(x + near % 3 - 1, y + near / 3 - 1);
      }
      if (patch.pixels > best.pixels && top > 0.4 * height) best = patch;
    }
  }
  return best;
}

// With rclcpp, serialise a Detection2DArray and hand its buffer to reeds_publish instead.
static void publish(reeds_borrower *borrower, const reeds_loan &frame, const Patch &boat) {
  const double width = boat.right - boat.left, height = boat.bottom - boat.top;
  const double pose[7 + 36] = {0, 0, 0, 0, 0, 0, 1};
  const double bbox[5] = {boat.left + width / 2, boat.top + height / 2, 0, width, height};
  reeds_begin_message(borrower, "vision_msgs/msg/Detection2DArray");
  reeds_write_header(borrower, frame.stamp_ns, frame.frame_id);
  reeds_write_u32(borrower, 1);  // detections
  reeds_write_header(borrower, frame.stamp_ns, frame.frame_id);
  reeds_write_u32(borrower, 1);        // results
  reeds_write_text(borrower, "boat");  // class_id
  reeds_write_f64(borrower, 1.0);      // score
  reeds_write(borrower, pose, sizeof(double), std::size(pose));
  reeds_write(borrower, bbox, sizeof(double), std::size(bbox));
  reeds_write_text(borrower, "");  // id
}

int main(int argc, char **argv) {
  if (argc != 2) {
    std::cerr << "start me with: reeds evaluate RUN --algorithm harbour.yaml --out DIR\n";
    return 2;
  }
  reeds_borrower *borrower = reeds_open(std::atoi(argv[1]), "detection_2d", 1);
  while (const reeds_event *event = reeds_next(borrower)) {
    if (event->kind == REEDS_CREATE) reeds_subscribe(borrower, "camera", "mono8");
    if (event->kind == REEDS_INPUT) publish(borrower, event->loans[0], find_boat(event->loans[0]));
  }
  const bool failed = reeds_error(borrower);
  if (failed) std::cerr << reeds_error(borrower) << '\n';
  reeds_close(borrower);
  return failed;
}
