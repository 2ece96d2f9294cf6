"""One camera as PNG files, with their stamps and the camera's calibration."""

import csv
from math import isnan
from pathlib import Path

import cv2

from reeds_ros.errors import CodecError
from reeds_ros.export.footage import only_footage
from reeds_ros.export.selection import Selection
from reeds_ros.log.camera_files import camera_file_text


def write_images(selection: Selection, folder: Path) -> None:
    footage, count = only_footage(selection), 0
    folder.mkdir()
    with (folder / "stamps.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["file", "stamp_ns", "exposure_s", "gain_db"])
        for shot, pixels in footage.frames():
            name = f"{count:08}.png"
            is_rgb = footage.form.layout == "rgb"
            coded, png = cv2.imencode(".png", pixels[..., ::-1] if is_rgb else pixels)
            if not coded:
                raise CodecError(f"{footage.stream.topic}: PNG cannot hold {footage.describe()}")
            (folder / name).write_bytes(png.data)
            known = (
                "" if isnan(each) else f"{each:.7g}" for each in (shot.exposure_s, shot.gain_db)
            )
            table.writerow([name, shot.stamp_ns, *known])
            selection.reached(shot.log_time_ns)
            count += 1
    if not count:
        raise selection.nothing_to_export("frames at this rate in this span")
    camera, form = footage.camera, footage.form
    encoding = (form._replace(layout="rgb") if form.layout == "bgr" else form).encoding
    text = camera_file_text(camera, camera.frame_id, encoding=encoding)
    (folder / "camera_info.yaml").write_text(text, encoding="utf-8")
    selection.report.written[footage.stream.topic] = f"{count} pictures, {footage.describe()}"
    if footage.form.is_bayer:
        selection.report.notes.append(
            "The pictures are the sensor's raw mosaic. For colour, add --encoding rgb8 or rgb16."
        )
