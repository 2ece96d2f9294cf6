"""A boat detector behind HTTP. The server is the standard library's; only the model needs OpenCV.

python examples/endpoint.py 8000
reeds evaluate RUN --algorithm http://127.0.0.1:8000 --task detection_2d --out DIR
"""

import base64
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np


def find_boats(png, brightness=140):  # Calls the largest light patch below the sky a boat.
    grey = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
    patches = cv2.connectedComponentsWithStats(cv2.inRange(grey, brightness, 255))[2].tolist()
    x, y, w, h, _ = max(patches, key=lambda p: p[4] * (p[1] > 0.4 * len(grey)))
    return {"boxes": [[x, y, x + w, y + h]], "scores": [1.0], "labels": ["boat"]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        boats = find_boats(base64.b64decode(request["image"]), **request["parameters"])
        answer = json.dumps(boats).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Handler) as server:
        sys.stdout.write(f"http://127.0.0.1:{server.server_port}\n")
        sys.stdout.flush()
        server.serve_forever()
