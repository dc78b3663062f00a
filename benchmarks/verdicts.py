"""How often the verdicts are wrong, in simulation: python -m benchmarks.verdicts"""

from tests.studies.simulation import UNEVEN, false_alarms, studies_of_two_detectors

ADDITIVE_STUDIES, SCORED_STUDIES = 2000, 400
WORLDS = {
    "14 even scenes, seed noise": ([1] * 14, 1, 0, 1),
    "14 uneven scenes, scene noise": (UNEVEN, 0.2, 4, 1),
    "14 uneven scenes, both": (UNEVEN, 1, 2, 2),
    "4 even scenes, scene noise": ([1] * 4, 0.2, 4, 1),
}


def main():
    print(f"Studies, of {ADDITIVE_STUDIES}, in which identical rows are called different")
    for name, world in WORLDS.items():
        for rows, seeds in ((2, 2), (2, 5), (5, 3)):
            fraction = false_alarms(ADDITIVE_STUDIES, rows, seeds, *world) / ADDITIVE_STUDIES
            print(f"  {name:<32}{rows} rows x {seeds} seeds {fraction:6.1%}", flush=True)
    truth, estimates = studies_of_two_detectors(SCORED_STUDIES, blurs=(2.0, 1.5), flights_in_the_world=8000)
    covered = sum(item.low <= truth <= item.high for item in estimates) / SCORED_STUDIES
    print(f"Intervals, of {SCORED_STUDIES}, that hold a true difference of {truth:.3f} in COCO AP: {covered:.1%}")


if __name__ == "__main__":
    main()
