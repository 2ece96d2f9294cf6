"""A pretrained detector as a plain function: DETR (Carion et al. 2020, Apache-2.0), 170 MB.

pip install torch torchvision timm transformers
reeds evaluate RUN --algorithm examples/detr.py:detect --task detection_2d --out DIR
"""

import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

NAME = "facebook/detr-resnet-50"
# From COCO's classes, which it was trained on, to those of SeaDronesSee. Others are dropped.
CLASSES = {"boat": "boat", "person": "swimmer"}

processor = AutoImageProcessor.from_pretrained(NAME)
model = AutoModelForObjectDetection.from_pretrained(NAME).eval()


@torch.inference_mode()
def detect(image, threshold=0.05):
    outputs = model(**processor(images=image.copy(), return_tensors="pt"))
    (found,) = processor.post_process_object_detection(outputs, threshold, [image.shape[:2]])
    names = [model.config.id2label[label] for label in found["labels"].tolist()]
    return [
        {"box": box, "score": score, "label": CLASSES[name]}
        for box, score, name in zip(found["boxes"], found["scores"], names, strict=True)
        if name in CLASSES
    ]
