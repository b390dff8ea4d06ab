"""Small data sets in SATE-Bench's layout. Each view is one flat colour whose red channel gives its number."""

import json

from PIL import Image

OPTIONS = {"A": "One", "B": "Two", "C": "Three", "D": "Four", "E": "It can’t be told"}
TASKS = ("Human Counting", "Object Existence", "View-Specific Direction")


def view_number(image):
    return round(int(image[image.shape[0] // 2, image.shape[1] // 2, 0]) / 25)


def record(number, setting="active", **changes):
    scene, views = number % 4, 4 + number % 4
    shown = (
        {"active_init_view": 1 + number % views}
        if setting == "active"
        else {"passive_views": [3, 1, 2][: 1 + number % 3]}
    )
    return {
        "index": 3 * number + 1,
        "dataset": "Studio",
        "scene": f"take{scene}/0",
        "type": setting,
        "question_name": TASKS[number % 3],
        "question": f"Question {number}: what’s at 90° (左)?",
        "options": {"A": "No", "B": "Yes"} if number % 3 == 1 else OPTIONS,
        "answer": "AB"[number % 2] if number % 3 == 1 else "ABCDE"[number % 5],
        "num_views": views,
        "image_paths": [f"images/Studio/take{scene}/0/view_{view}.png" for view in range(1, views + 1)],
        **shown,
        **changes,
    }


def write_pictures(folder):
    for scene in range(4):
        for view, name in enumerate(record(scene)["image_paths"], 1):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (64, 36), (25 * view, 60 * scene, 90)).save(folder / name)


def write_records(root, records, setting="active"):
    path = root / "benchmark" / f"spatial_{setting}.json"
    path.write_text(json.dumps(records), encoding="utf-8")
    return path


def write_rings(root, count=12):
    write_pictures(root / "benchmark")
    for setting in ("active", "passive"):
        write_records(root, [record(number, setting) for number in range(count)], setting)
    return root
