"""Slow, literal scoring to check ours against: TrackEval for HOTA, and the leaderboard's rules as plain loops."""

from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackeval.datasets._base_dataset import _BaseDataset
from trackeval.metrics import HOTA


def trackeval_input(truth, prediction):
    data = {"gt_ids": [], "tracker_ids": [], "similarity_scores": []}
    for frame in range(1, max((t.frames[-1] for t in (*truth, *prediction) if len(t.frames)), default=0) + 1):
        sides = []
        for key, tracks in (("gt_ids", truth), ("tracker_ids", prediction)):
            boxes = {i: box for i, track in enumerate(tracks) if (box := track.box_at(frame)) is not None}
            data[key].append(np.array(list(boxes), dtype=int))
            sides.append(np.array(list(boxes.values())).reshape(-1, 4))
        data["similarity_scores"].append(_BaseDataset._calculate_box_ious(*sides))
    for side, tracks in (("gt", truth), ("tracker", prediction)):
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(tracks), sum(len(track.frames) for track in tracks)
    return data


def trackeval_hota(*sequences):
    metric = HOTA()
    results = {i: metric.eval_sequence(trackeval_input(*pair)) for i, pair in enumerate(sequences)}
    result = metric.combine_sequences(results) if len(results) > 1 else results[0]
    return {name: result[name].mean() for name in metric.float_array_fields if name != "OWTA"}


def chosen_tracks(truth, prediction):
    data = trackeval_input(truth, prediction)
    frames = list(zip(data["gt_ids"], data["tracker_ids"], data["similarity_scores"], strict=True))
    together = np.zeros((len(truth), len(prediction)))
    for true, predicted, iou in frames:
        crowding = iou.sum(0)[None] + iou.sum(1)[:, None] - iou
        together[np.ix_(true, predicted)] += iou / np.where(crowding > 0, crowding, 1)
    lengths = np.add.outer([len(t.frames) for t in truth], [len(t.frames) for t in prediction])
    alignment = together / np.maximum(lengths - together, 1e-9)
    matches = []
    for true, predicted, iou in frames:
        pairs = zip(*linear_sum_assignment(-alignment[np.ix_(true, predicted)] * iou), strict=True)
        matches.append({row: predicted[col] for row, col in pairs if iou[row, col] >= 0.5 - np.finfo(float).eps})
    chosen = []
    for track in range(len(truth)):
        own = [i for i, (true, predicted, _) in enumerate(frames) if track in true and len(predicted)]
        positions = set()
        for i in own:
            positions.add(frames[i][0].tolist().index(track))
        votes = Counter(partner for i in own if next(iter(positions)) in matches[i] for partner in matches[i].values())
        chosen += [max(votes, key=votes.get)] if votes else []
    return chosen


def window_iou(one, other):
    shared = max(0, min(one[1], other[1]) - max(one[0], other[0]))
    return shared / (one[1] - one[0] + other[1] - other[0] - shared)


def average_precision(ranked, true):
    total = 0
    for threshold in (step / 100 for step in range(10, 100, 5)):
        free, hits = list(range(len(true))), []
        for window in ranked:
            iou, best = max(((window_iou(window, true[i]), i) for i in free), default=(0, None))
            hits.append(iou >= threshold)
            free = [i for i in free if i != best or not hits[-1]]
        precision = [sum(hits[:rank]) / rank for rank in range(1, len(hits) + 1)]
        total += sum(max(precision[i:]) for i, hit in enumerate(hits) if hit) / len(true)
    return total / 18


def official_temporal(truth, prediction):
    if not (chosen := chosen_tracks(truth, prediction)):
        return None
    windows = prediction[chosen[-1]].windows
    best = [max(window_iou(window, true) for window in windows[:k] for true in truth[-1].windows) for k in (1, 5, 10)]
    pool = sorted((window for i in chosen for window in prediction[i].windows[:10]), key=lambda window: -window[2])
    precision = average_precision(pool, [window for track in truth for window in track.windows])
    return [best[0], *(float(iou >= least) for iou in best for least in (0.1, 0.3, 0.5)), precision]
