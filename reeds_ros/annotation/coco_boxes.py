"""Labels as COCO's 2D boxes."""

from typing import Any

from reeds_ros.annotation.boxes import keys_around
from reeds_ros.annotation.classes import UNCLASSIFIED
from reeds_ros.annotation.labels import Labels
from reeds_ros.annotation.publishing import Progress, credit_of, views_of
from reeds_ros.annotation.recording import Recording


def coco_of(labels: Labels, recording: Recording, progress: Progress | None = None) -> Any:  # noqa: ANN401
    """Of every whole second, reviewed or not."""
    numbers = {name: number for number, name in enumerate([*labels.classes, UNCLASSIFIED], 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for lens, frames in views_of(recording, labels, recording.seconds, progress).items():
        for stamp_ns, seen in frames.items():
            second = (stamp_ns + 10**9 // 2) // 10**9
            images.append(
                {
                    "id": len(images) + 1,
                    "file_name": f"{lens.topic.removeprefix('/')}/{stamp_ns}.png",
                    "width": lens.camera.width,
                    "height": lens.camera.height,
                    "topic": lens.topic,
                    "stamp_ns": stamp_ns,
                    "reviewed_by": labels.reviews.get(second),
                }
            )
            for each in seen:
                keys = keys_around(each.track, 1000 * second) or ()
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": len(images),
                        "category_id": numbers[each.track.class_name or UNCLASSIFIED],
                        "bbox": each.xywh_px.round(2).tolist(),
                        "area": round(float(each.xywh_px[2:].prod()), 2),
                        "iscrowd": int(each.is_ignored or each.track.class_name is None),
                        "track_id": each.track.id,
                        "visibility": round(each.sighting.visibility, 2),
                        "made_by": sorted({f"{key.source}: {key.author}" for key in keys}),
                    }
                )
    return {
        "info": {"description": recording.run.id, "contributor": credit_of(labels)},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for name, number in numbers.items()],
    }
