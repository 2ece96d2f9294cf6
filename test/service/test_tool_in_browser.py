"""The annotation tool in headless Chromium, in a network namespace with nothing else in it."""

import shutil

import cv2
import numpy as np
import pytest
from labelled import START_MS, corners_px, true_boxes_px
from playwright.sync_api import expect
from services import PASSWORD, Server, add_account, bearer, keep_picture, until
from submitted import HONEST

from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import to_pixels
from reeds_ros.log import open_run
from reeds_ros.service.accounts import hash_password
from reeds_ros.service.database import Database
from reeds_ros.service.settings import Home

expect.set_options(timeout=240_000)
BOARD = "/boards/detection_2d/source@native"


class Annotator:
    def __init__(self, chromium, server, name, faults):
        with Database(Home.open(server.folder)) as database:
            self.token = add_account(database, name, "annotator", hash_password(PASSWORD))
        size = {"width": 1440, "height": 860}
        self.page = page = chromium.new_context(base_url=server.url, viewport=size).new_page()
        self.server = server
        page.on("pageerror", faults.append)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("request", lambda it: it.url.startswith(server.url) or faults.append(it.url))
        page.goto("/login")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="I accept").click()
        page.locator("#annotate-1").click()
        self.settle()

    def settle(self):
        expect(self.page.locator("body")).to_have_attribute("data-busy", "no")
        self.page.evaluate("new Promise(requestAnimationFrame)")

    def press(self, *keys):
        for each in keys:
            self.page.keyboard.press(each)
            self.settle()

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()
        self.settle()

    def box(self, at_s, number=None):
        number = number or int(self.page.url.rpartition("/")[2])
        found = self.server.get(f"runs/1/instants/{START_MS + round(1000 * at_s)}", self.token)
        return next((each for each in found["boxes"] if each["id"] == number), None)

    def on_screen(self, pixels_px):
        """The whole frame, of 800x550, fits its view."""
        view = self.page.locator("#camera-0").bounding_box()
        size = np.array([view["width"], view["height"]])
        middle = np.array([view["x"], view["y"]]) + size / 2
        return middle + min(size / (800, 550)) * (np.array(pixels_px) - (400, 275))

    def yellow_bounds(self, name):
        """Of what is drawn in the selected box's colour in a view, on the screen."""
        view = self.page.locator(f"#{name}").bounding_box()
        picture = cv2.imdecode(np.frombuffer(self.page.screenshot(clip=view), np.uint8), 1)
        blue, green, red = picture.astype(int).transpose(2, 0, 1)
        rows, columns = np.nonzero((red - blue > 60) & (green - blue > 50) & (red > green))
        return np.array([(f(columns) + view["x"], f(rows) + view["y"]) for f in (min, max)])


def test_from_a_drawn_box_to_a_changed_leaderboard(sandbox, chromium, tmp_path, busy_channel):
    faults = []
    run = open_run(shutil.copytree(busy_channel, tmp_path / "run"))
    server = Server(tmp_path / "data", "presets: [source@native]")
    (server.folder / "classes.yaml").write_text("classes:\n  boat: {size_m: [9, 3, 2.5]}\n")
    with server.start():
        server.reeds("ingest", run.path)
        submission = server.submit(HONEST)
        until(lambda: [job for job in server.jobs("annotate") if job["ended_s"]], "the labels")
        server.settled(submission)
        ada = Annotator(chromium, server, "ada", faults)
        page = ada.page
        keep_picture(page, "tool-first")
        automatic = server.get("runs/1/labels", ada.token)["tracks"]
        assert len(automatic) > 5
        versions = {"versions": {each["id"]: each["version"] for each in automatic}}
        server.client.post("/api/runs/1/labels/deletions", json=versions, headers=bearer(ada.token))
        expect(page.locator("#list li")).to_have_count(0)
        ada.settle()

        # Round the largest vessel that stays in the camera.
        first, last = true_boxes_px(run, 1), true_boxes_px(run, 3)
        vessel = max(first.keys() & last.keys(), key=lambda each: first[each][2])
        page.get_by_label("Class").select_option("boat")
        ada.press("ArrowRight", "b")
        ada.drag(*ada.on_screen([first[vessel][:2], first[vessel][:2] + first[vessel][2:]]))
        ada.press("f")
        truth = run.truth().boxes_3d.boxes
        true_m = truth["centre_m"][(truth["track_id"] == vessel) & (truth["stamp_ns"] % 10**9 == 0)]
        drawn = ada.box(1)
        assert np.linalg.norm(drawn["centre_m"] - true_m[1]) < 3
        expected = ada.on_screen(corners_px(run, drawn, 1))
        bounds = ada.yellow_bounds("camera-0")
        # Its name is above it, and may reach further right.
        assert bounds[0, 0] == pytest.approx(expected[:, 0].min(), abs=2)
        assert bounds[1, 1] == pytest.approx(expected[:, 1].max(), abs=2)

        # Moved in the view from the top, it moves in the others.
        top, before = page.locator("#top").bounding_box(), ada.yellow_bounds("world")
        middle = np.array([top["x"] + top["width"] / 2, top["y"] + top["height"] / 2])
        ada.drag(middle, middle + np.array([0, 60]))
        for name, earlier in (("camera-0", bounds), ("world", before)):
            assert np.abs(ada.yellow_bounds(name) - earlier).max() > 1
        ada.press("Control+z")
        assert ada.box(1)["centre_m"] == drawn["centre_m"]

        ada.press("ArrowRight", "ArrowRight")
        assert ada.box(2) is None
        # Its dashed box is dragged on the radar's picture, which is 500 m high about the boat.
        radar, boat = page.locator("#radar").bounding_box(), run.pose_at((START_MS + 3000) * 10**6)
        middle = np.array([radar["x"] + radar["width"] / 2, radar["y"] + radar["height"] / 2])
        away_m = np.array([drawn["centre_m"], true_m[3]]) - boat.world_from_body[:3, 3]
        ada.drag(*middle + away_m[:, :2] * (1, -1) * radar["height"] / 500)
        assert ada.box(3)["centre_m"][:2] == pytest.approx(true_m[3][:2], abs=2)
        ada.press("f", "Shift+Q", "ArrowLeft")
        ends = [ada.box(at_s) for at_s in (1, 3)]
        assert ends[1]["angles_rad"][0] == pytest.approx(np.radians(1))
        assert ends[0]["size_m"] == ends[1]["size_m"] == drawn["size_m"]
        assert ada.box(2)["centre_m"] == pytest.approx(np.mean([e["centre_m"] for e in ends], 0))
        expect(page.locator("#facts")).to_contain_text("Interpolated")
        page.reload()
        ada.settle()
        expected = ada.on_screen(corners_px(run, ada.box(2), 2))
        assert ada.yellow_bounds("camera-0")[1, 1] == pytest.approx(expected[:, 1].max(), abs=2)
        ada.press("Control+z")
        assert ada.box(3)["angles_rad"][0] == 0
        ada.press("Control+y")
        assert ada.box(3) == ends[1]

        # A second person, whose view is out of date, overwrites nothing.
        bo = Annotator(chromium, server, "bo", faults)
        bo.press("ArrowRight", "ArrowDown")
        unanswered = []
        bo.page.route("**/labels/status", unanswered.append)
        until(lambda: bo.settle() or unanswered, "the last time that it asks")
        bo.settle()
        ada.press("[", "w")
        moved = ada.box(1)
        bo.press("s")
        expect(bo.page.get_by_role("alert")).to_contain_text("has changed object")
        assert ada.box(1) == moved == bo.box(1) != drawn
        assert "409" in faults.pop()
        bo.page.close()

        for boxes, step in ((first, "]"), (last, "ArrowLeft")):
            ada.press("m")
            (x, y, width, height) = boxes[vessel]
            for corner in ((x, y + height), (x + width / 2, y), (x + width, y + height)):
                page.mouse.click(*ada.on_screen(corner))
            ada.press("Enter", "Escape", step)
        assert ada.box(2)["masks"][0]["polygons_px"]
        ada.press("i", "+")
        expect(page.locator("#visibility")).to_contain_text("% in /camera/image")
        keep_picture(page, "tool-zoomed")
        ada.press("o")
        expect(page.locator("#thumbs [data-is-painted]")).to_have_count(3)
        keep_picture(page, "tool-object")
        page.get_by_role("button", name="Mark the object reviewed").click()
        expect(page.locator("#facts")).to_contain_text("Reviewed by ada")
        ada.settle()
        ada.press("0", "[", "Enter", "Enter", "Enter")

        server.approve(submission)
        (board := page.context.new_page()).goto(BOARD)
        earlier = board.locator(".board tbody").inner_text()
        page.bring_to_front()
        page.get_by_role("button", name="Publish…").click()
        expect(page.locator("dialog[open]")).to_contain_text("3 of 5 frames are reviewed")
        page.get_by_role("button", name="Publish the truth").click()
        expect(page.locator("#jobs")).to_have_text("Published as truth 0002")
        board.bring_to_front()
        expect(board.locator(".board tbody")).not_to_have_text(earlier, use_inner_text=True)
        (standing,) = server.settled(submission)["standings"]
        assert standing["frames_scored"] == 3
        board.goto("/runs/1/previews?at_s=1.5")
        assert board.locator("img").evaluate("it => it.naturalWidth") == 800
        keep_picture(board, "previews")
        assert faults == []

        # The browser's lenses are OpenCV's.
        points_m = np.random.default_rng(0).uniform((-1, -1, 2), (1, 1, 3), (20, 3))
        for model, d in (
            ("rational_polynomial", (-0.3, 0.1, 0.002, -0.003, 0.02, 0.05, 0.01, 0.004)),
            ("equidistant", (0.05, -0.02, 0.01, 0.003)),
        ):
            k = (500.0, 0, 410, 0, 505, 270, 0, 0, 1)
            there, back = page.evaluate(
                """async ([camera, points]) => {
                    const { toPixel, toRay } = await import("/static/tool/lens.js");
                    const pixels = points.map((point) => toPixel(camera, point));
                    return [pixels, pixels.map((pixel) => toRay(camera, pixel))];
                }""",
                [{"k": k, "d": d, "distortion_model": model}, points_m.tolist()],
            )
            camera = Camera("", 800, 550, k, d, distortion_model=model)
            np.testing.assert_allclose(there, to_pixels(camera, points_m) + 0.5, atol=1e-6)
            np.testing.assert_allclose(back, points_m / points_m[:, 2:], atol=1e-6)
