from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from roadsight.studies.comparison import Evidence
from roadsight.studies.judging import judge
from roadsight.studies.results import RowResult, StudyResult
from roadsight.studies.study_tables import conclusions
from tests.studies.simulation import UNEVEN, against_the_first, false_alarms, studies_of_two_detectors


@pytest.mark.parametrize(("rows", "seeds"), [(2, 2), (2, 5), (5, 3)])
@pytest.mark.parametrize(
    ("sizes", "noises"), [([1] * 14, (1, 0, 1)), (UNEVEN, (0.2, 4, 1)), (UNEVEN, (1, 2, 2)), ([1] * 4, (0.2, 4, 1))]
)
def test_identical_rows_are_called_different_in_at_most_a_twentieth_of_studies(rows, seeds, sizes, noises):
    studies = 300
    assert false_alarms(studies, rows, seeds, sizes, *noises) <= stats.binom.ppf(0.99, studies, 0.05)


def test_with_seed_noise_alone_it_is_the_paired_t_interval():
    scores = np.array([[0.30, 0.32, 0.29, 0.33], [0.33, 0.33, 0.34, 0.35]])
    evidence = Evidence(scores, np.repeat(scores[..., None], 9, 2), np.full(9, 1 / 9), np.ones(2, bool))
    (ours,), reference = against_the_first(evidence), stats.ttest_rel(scores[1], scores[0]).confidence_interval()
    assert (ours.low, ours.high) == pytest.approx(tuple(reference))


@pytest.mark.slow
def test_intervals_cover_a_true_difference_in_coco_ap_on_grouped_images():
    studies = 100
    truth, estimates = studies_of_two_detectors(studies, blurs=(2.0, 1.0))
    assert sum(item.low <= truth <= item.high for item in estimates) >= stats.binom.ppf(0.01, studies, 0.95)
    assert sum(item.verdict == "better" for item in estimates) > 0.7 * studies  # not by being wide


def made_up(name, scores, gflops=1.0, latency=1.0, reference="base"):
    scenes = [[SimpleNamespace(AP_of_the_rest=score, weight=0.1)] * 10 for score in scores]
    return RowResult.model_construct(
        name=name,
        reference=None if name == "base" else reference,
        runs=scores if gflops else (),
        scores=[SimpleNamespace(AP=score) for score in scores],
        diagnoses=[SimpleNamespace(scenes=items) for items in scenes],
        frame_gflops=gflops,
        latency_ms=latency,
    )


ROWS = [
    made_up("base", [0.30, 0.31, 0.30], gflops=2, latency=10),
    made_up("large", [0.41, 0.40, 0.42], gflops=9, latency=40),
    made_up("lean", [0.40, 0.41, 0.40], gflops=3, latency=20),
    made_up("tiny", [0.20, 0.21, 0.19], gflops=1, latency=5),
    made_up("present", [0.9], gflops=None, latency=None),
]


@pytest.mark.parametrize(("limit", "winner"), [(None, "large"), (25, "lean"), (15, "base"), (6, "tiny"), (1, None)])
def test_the_winner_has_the_best_mean_within_the_limit(limit, winner):
    judgement = judge(ROWS, {}, limit)
    assert getattr(judgement.winner, "name", None) == winner
    assert [row.estimate.verdict for row in judgement.rows[1:]] == ["better", "better", "worse", "better"]
    assert [item.verdict for item in judgement.winner_against.values()] == ["worse"] * bool(winner)


def conclusion(*rows, margin=0.02):
    judgement = judge(rows, {}, None, margin)
    fields = {"rows": judgement.rows, "winner": judgement.winner.name, "seeds": range(len(rows[0].scores))}
    study = StudyResult.model_construct(**fields, margin=margin, max_latency_ms=None, winner_against={}, test=None)
    return conclusions(study)[0]


@pytest.mark.parametrize(
    ("cheap", "dear", "expected"),
    [
        ([0.01, 0.05, 0.02], [0.30, 0.04, 0.20], "dear, with val AP 0.180, the best mean. Its lead is not proven"),
        ([0.001, 0.001, 0.001], [0.004, 0.005, 0.003], "dear, with val AP 0.004"),
        ([0.49], [0.5], "dear, with val AP 0.500, the best mean. Its lead is not proven"),
        ([0.497, 0.506, 0.487], [0.5, 0.51, 0.49], "cheaper than dear (0.500), and is shown to lie within 2% of"),
        ([0, 0, 0], [0, 0, 0], "No row finds anything"),
    ],
)
def test_a_cheaper_row_wins_only_if_it_is_shown_to_lie_within_the_margin(cheap, dear, expected):
    assert expected in conclusion(made_up("base", cheap), made_up("dear", dear, gflops=5))


def test_the_margin_can_be_set():
    rows = made_up("base", [0.47, 0.481, 0.46]), made_up("dear", [0.5, 0.51, 0.49], gflops=5)
    assert conclusion(*rows) == "Winner: dear, with val AP 0.500, the best mean."
    assert conclusion(*rows, margin=0.1).startswith("Winner: base")


def test_one_seed_gives_no_verdict():
    judgement = judge([made_up("base", [0.1]), made_up("other", [0.9], gflops=5)], {}, None)
    assert (judgement.rows[1].estimate.verdict, judgement.rows[1].estimate.low) == (None, None)
    assert judgement.winner.name == "other"


def test_the_seeds_said_to_be_needed_would_tell():
    def estimate_of(seeds):
        gains = 0.01 + 0.01 * stats.zscore(np.arange(seeds), ddof=1)
        return judge([made_up("base", [0.3] * seeds), made_up("other", list(0.3 + gains))], {}, None).rows[1].estimate

    needed = estimate_of(3).seeds_needed
    assert (estimate_of(needed - 1).verdict, estimate_of(needed).verdict) == ("cannot tell", "better")


def test_a_factorial_design_gives_each_changes_mean_effect():
    means = {"base": 0.30, "a": 0.34, "b": 0.29, "a + b": 0.35}
    rows = [made_up(name, [mean, mean + 0.001 * place]) for place, (name, mean) in enumerate(means.items())]
    effects = judge(rows, {"a": ["a", "a + b"], "b": ["b", "a + b"]}, None).effects
    assert [effects[name].difference for name in "ab"] == pytest.approx([0.05, 0], abs=0.0011)
    assert [effects[name].verdict for name in "ab"] == ["better", "cannot tell"]
