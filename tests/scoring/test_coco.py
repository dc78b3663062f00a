import contextlib
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from roadsight.errors import RoadsightError
from roadsight.evaluation.coco import Truth, score
from roadsight.evaluation.coco_files import score_files
from tests.support import write_files


def reference(truth, results, max_detections):
    """pycocotools' figures, read from its arrays: its summary assumes a cap of 100."""
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}, **json.loads(json.dumps(truth))}
        coco.createIndex()
        run = COCOeval(coco, coco.loadRes(json.loads(json.dumps(results))), "bbox")
        run.params.maxDets = [max_detections]
        run.evaluate()
        run.accumulate()
    p = run.eval["precision"][..., 0]
    parts = {"AP": p[..., 0], "AP50": p[0, ..., 0], "AP75": p[5, ..., 0], "AR": run.eval["recall"][:, :, 0]}
    parts |= {"AP_small": p[..., 1], "AP_medium": p[..., 2], "AP_large": p[..., 3]}
    parts |= {str(category): p[:, :, place, 0] for place, category in enumerate(run.params.catIds)}
    return {name: part[part >= 0].mean() if (part >= 0).any() else None for name, part in parts.items()}


def score_content(folder, truth, results, **options):
    write_files(folder, {"truth.json": json.dumps(truth), "results.json": json.dumps(results)})
    return score_files(folder / "truth.json", folder / "results.json", **options)


def random_case(seed):
    """Coarse coordinates and scores, so that ties, exact thresholds and the edges of size bands all occur."""
    rng = np.random.default_rng(seed)
    images, categories, step = [9, 2, 30, 4], [7, 1, 3], rng.choice([0.37, 4, 8])
    annotations, results = [], []
    for number in range(1, rng.integers(2, 40)):
        box = np.array([*rng.integers(0, 12, 2) * step, *rng.choice([4, 8, 16, 32, 40, 96, 120], 2)], float)
        where = {"image_id": int(rng.choice(images[:3])), "category_id": int(rng.choice(categories))}
        area = box[2] * box[3] * rng.choice([1, 1, 0.6])
        annotations.append(
            {"id": number, **where, "bbox": box.tolist(), "area": area, "iscrowd": int(rng.random() < 0.15)}
        )
        for _ in range(rng.integers(number == 1, 4)):
            moved = np.maximum(box + rng.integers(-1, 2, 4) * step * rng.integers(2), 0)
            elsewhere = {"image_id": int(rng.choice(images))} if rng.random() < 0.2 else {}
            results.append({**where, **elsewhere, "bbox": moved.tolist(), "score": rng.integers(1, 9) / 8})
    listing = {"images": [{"id": key} for key in images], "categories": [{"id": key} for key in categories]}
    return {**listing, "annotations": annotations}, results


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.sampled_from([1, 3, 100, 500]))
def test_equals_pycocotools(tmp_path_factory, seed, cap):
    truth, results = random_case(seed)
    scores = score_content(tmp_path_factory.getbasetemp(), truth, results, max_detections=cap)
    ours = scores.model_dump() | {name: item.AP for name, item in scores.classes.items()}
    for name, expected in reference(truth, results, cap).items():
        assert ours[name] == (None if expected is None else pytest.approx(expected, abs=1e-9)), name


def test_published_values(shared_data, cli):
    files = (shared_data / f"formats/coco/instances_val2014_{name}.json" for name in ("100", "fakebbox100_results"))
    scores = json.loads(cli("score", *files, "--json"))
    assert [round(scores[name], 5) for name in ("AP", "AP50", "AP_small")] == [0.50458, 0.69697, 0.58563]


def cars(count):
    return [Truth(0, 0, [20.0 * place, 0, 10, 10], 100, crowd=False) for place in range(count)]


def detections(*rows):
    return np.array([[0, x, 0, 10, 10, confidence, 0] for x, confidence in rows], float)


def test_150_perfect_detections_in_one_image():
    scores = score(cars(150), detections(*((20 * place, 0.9) for place in range(150))), 1, ["car"])
    assert (scores.AP, scores.precision, scores.recall, scores.max_detections) == pytest.approx((1, 1, 1, 500))


def test_no_detections_score_zero_and_no_truth_is_not_a_score():
    scores = score(cars(2), detections(), 1, ["car", "bus"])
    assert (scores.AP, scores.AP_small, scores.precision, scores.recall) == (0, 0, 0, 0)
    assert (scores.AP_large, scores.classes["bus"].AP, scores.classes["bus"].recall) == (None, None, None)


def test_precision_and_recall_are_taken_at_the_best_f1():
    found = detections((0, 0.9), (500, 0.8), (20, 0.7), (40, 0.6), *((600 + x, 0.3) for x in range(9)), (60, 0.1))
    scores = score(cars(4), found, 1, ["car"])
    assert (scores.precision, scores.recall, scores.score_threshold) == pytest.approx((0.75, 0.75, 0.6))


def test_ids_never_change_a_score(tmp_path):
    truth, results = random_case(1)
    expected = score_content(tmp_path, truth, results)
    for row in (*truth["annotations"], *results):
        row.update(image_id=f"frame {row['image_id']:02}", id=0)
    truth["images"] = [{"id": f"frame {image['id']:02}"} for image in truth["images"]]
    assert score_content(tmp_path, truth, results) == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 77}, "image_id 77 is not listed"),
        ({"bbox": [1, 2]}, "0.bbox"),
        ({"score": float("nan")}, "finite"),
    ],
)
def test_bad_results_are_refused(tmp_path, change, cause):
    truth, results = random_case(1)
    with pytest.raises(RoadsightError, match=cause):
        score_content(tmp_path, truth, [results[0] | change])


def test_a_perfect_answer_on_a_full_car_park_is_perfect():
    found = detections(*((20 * place, 0.9) for place in range(1200)))
    scores = score(cars(1200), found, 1, ["car"])
    assert (scores.AP, scores.AR, scores.max_detections) == pytest.approx((1, 1, 1200))
