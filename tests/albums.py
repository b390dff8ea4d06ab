"""Invented photos with annotations in COCO's format. Each thing is one flat colour, so its pixels can be counted."""

import json
from random import Random

import numpy as np
from PIL import Image, ImageDraw

PAINTS = {"red": (220, 20, 20), "green": (20, 200, 40), "blue": (20, 40, 220), "yellow": (240, 230, 20)}
FAMILIES = {"cat": "animal", "dog": "animal", "owl": "animal", "car": "vehicle", "bus": "vehicle", "van": "vehicle"}
SIZE, GROUND = (480, 360), (150, 130, 110)


def paint(photo, place, colour):
    """No two things of an album have the same."""
    return tuple(np.add(PAINTS[colour], (photo % 10, photo // 10, place * 5)).tolist())


def write_album(folder, count=60):
    """Three things a photo, of which the first two are neighbours. The third is large enough to serve as a cover."""
    (folder / "images").mkdir(parents=True)
    rng, images, annotations = Random(0), [], []
    for photo in range(count):
        picture, x, y = Image.new("RGB", SIZE, GROUND), rng.randrange(10, 80), rng.randrange(10, 300)
        boxes = (x, y, 28, 28), (x + 32, y, 28, 28), (rng.randrange(330, 390), rng.randrange(10, 260), 80, 80)
        for place, (category, box) in enumerate(zip(rng.sample(range(len(FAMILIES)), 3), boxes, strict=True)):
            left, top, right, bottom = box[0], box[1], box[0] + box[2] - 1, box[1] + box[3] - 1
            outline, colour = [left, top, right, top, right, bottom, left, bottom], rng.choice([*PAINTS])
            ImageDraw.Draw(picture).polygon(outline, paint(photo, place, colour))
            annotations.append({"image_id": photo, "category_id": category, "bbox": box, "segmentation": [outline]})
        picture.save(folder / f"images/{photo}.png", compress_level=1)
        images.append({"id": photo, "file_name": f"{photo}.png", "width": SIZE[0], "height": SIZE[1]})
    categories = [{"id": n, "name": name, "supercategory": FAMILIES[name]} for n, name in enumerate(FAMILIES)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(content))
    return folder
