import logging
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option, Typer

from data_connectors.errors import DataError
from data_connectors.storage import open_store
from roadsight.cli import options
from roadsight.cli.output import print_json, print_table

MAX_OF_A_KIND_SHOWN = 10
MIN_IMAGES_FOR_RAY = 10_000  # below this, starting Ray takes about as long as the work

_log = logging.getLogger(__name__)

app = Typer(help="Check, preview, convert and generate datasets.", no_args_is_help=True)

DataArgument = Annotated[str, Argument(metavar="DATA", help="The labelled dataset.")]


@app.command()
def check(
    data: DataArgument,
    format: options.Format = None,
    html: Annotated[str | None, Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    address: options.RayAddress = None,
    as_json: options.Json = False,
) -> None:
    """Count a dataset's images and boxes, decode every image, and list every problem. Fails if labels are refused."""
    from data_connectors import check as checking
    from data_connectors.reader import read_labels, require_sound_labels
    from roadsight.reports import data_report, pages

    page = pages.page_place(html, "data check") if html else None
    dataset = read_labels(data, format)
    if dataset.has_images and (address or len(dataset.records) >= MIN_IMAGES_FOR_RAY):
        from roadsight.cluster.checking import inspect_on_ray

        _log.info("Decoding %d images on Ray", len(dataset.records))
        findings = checking.check(dataset, partial(inspect_on_ray, address=address))
    else:
        findings = checking.check(dataset)
    figures = findings.figures()

    if as_json:
        print_json({**figures, "problems": [problem._asdict() for problem in findings.problems]})
    else:
        for table in filter(None, (data_report.class_table(figures), data_report.size_table(figures))):
            print_table(table)
        for kind, count in figures["problem_counts"].items():
            print(f"{kind} ({count})")
            for problem in [problem for problem in findings.problems if problem.kind == kind][:MAX_OF_A_KIND_SHOWN]:
                print(f"  {_printable(problem.where)}: {_printable(problem.detail)}")
        is_cut = max(figures["problem_counts"].values(), default=0) > MAX_OF_A_KIND_SHOWN
        print(f"Problems: {len(findings.problems)}" + "; --json lists all" * is_cut)
    if page:
        store, key = page
        store.write(key, data_report.render_page(findings, figures))
        _log.info("Page: %s", store.locate(key))
    require_sound_labels(dataset)


@app.command()
def convert(
    data: DataArgument,
    to: Annotated[str, Option(help="coco or yolo.")],
    out: Annotated[str, Option(metavar="DIR", help="An empty folder.")],
    format: options.Format = None,
    merge: Annotated[str | None, Option(help="Classes to rename, as Van=Car,Bus=Truck.")] = None,
    drop: Annotated[str | None, Option(help="Classes that become background, as a,b.")] = None,
    ignore: Annotated[str | None, Option(help="Classes that become ignored regions, as a,b.")] = None,
    min_box: Annotated[float | None, Option(help="Ignore boxes with both sides under this many pixels.")] = None,
    group: Annotated[str | None, Option(metavar="REGEX", help="Finds an image's video or scene in its path.")] = None,
    split: Annotated[str | None, Option(help="Split afresh, as train,val or train,val,test: 8,1,1.")] = None,
    seed: Annotated[int | None, Option(help="Chooses among the possible splits; 0 by default.")] = None,
    as_json: options.Json = False,
) -> None:
    """Copy a dataset into COCO or YOLO form, and say what the copy lacks."""
    from data_connectors.reader import read_labels, require_sound_labels
    from data_connectors.relabel import LabelConfig, relabel, require_classes
    from data_connectors.writers import require_writable, write_dataset
    from roadsight.documents import validate

    settings: dict[str, Any] = options.given(min_box=min_box, group=group, split_seed=seed)
    settings |= {"merge": options.renamings(merge), "drop": options.items(drop), "ignore": options.items(ignore)}
    if fractions := options.items(split):
        settings |= {"split": fractions + ["0"] * (len(fractions) == 2), "resplit": True}
    config, store = validate(LabelConfig, settings, "options"), open_store(out)
    require_writable(to, store)
    dataset = read_labels(data, format)
    require_sound_labels(dataset)
    require_classes(dataset, config)
    if seed is not None and dataset.has_own_split and not split:
        raise DataError(f"{dataset.store.address} has splits of its own, so --seed needs --split")
    dataset = relabel(dataset, config)
    remarks = write_dataset(dataset, to, store)

    images, boxes = len(dataset.records), sum(dataset.box_counts().values())
    if as_json:
        print_json({"format": to, "out": store.address, "images": images, "boxes": boxes, "remarks": remarks})
    else:
        print(f"{images} images and {boxes} boxes in {to} form: {store.address}", *remarks, sep="\n")


@app.command()
def frames(
    source: Annotated[str, Argument(metavar="VIDEOS", help="A video, or a folder of them.")],
    out: Annotated[str, Option(metavar="DIR", help="Gets a folder for each video.")],
    every: Annotated[int, Option(min=1, metavar="N", help="Take every Nth frame, from the first.")] = 30,
    as_json: options.Json = False,
) -> None:
    """Save every Nth frame of videos as JPEG."""
    from data_connectors.frames import extract_frames

    results = []
    for result in extract_frames(source, open_store(out), every):
        results.append(result)
        if not as_json:
            print(f"{result.video}: {result.frames} frames" + f" in {result.folder}" * bool(result.frames), flush=True)
    if as_json:
        print_json({"frames": sum(item.frames for item in results), "videos": [item._asdict() for item in results]})
    if faults := [f"{item.video}: {item.fault}" for item in results if item.fault]:
        raise DataError("\n".join(faults))


@app.command()
def generate(
    out: Annotated[str, Argument(metavar="DIR", help="An empty folder.")],
    images: Annotated[int | None, Option(help="300 by default; every fifth is for validation.")] = None,
    size: Annotated[int | None, Option(help="The side of each image; 384 by default.")] = None,
    shortest: Annotated[int | None, Option(help="The shortest vehicle in pixels; 14 by default.")] = None,
    longest: Annotated[int | None, Option(help="The longest vehicle in pixels; 36 by default.")] = None,
    seed: Annotated[int | None, Option(help="0 by default.")] = None,
) -> None:
    """Write synthetic top-down traffic scenes as a YOLO dataset."""
    from data_connectors import synthetic
    from roadsight.documents import validate

    settings = options.given(images=images, size=size, shortest=shortest, longest=longest, seed=seed)
    scenes, store = validate(synthetic.Scenes, settings, "options"), open_store(out)
    synthetic.generate(store, scenes)
    print(f"{scenes.images} synthetic scenes: {store.address}")


def _printable(text: str) -> str:
    """Label files must not steer the terminal."""
    return text if text.isprintable() else ascii(text)
