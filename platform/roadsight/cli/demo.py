import json
import urllib.request
from typing import Annotated

from typer import Option

from data_connectors.storage import open_store
from roadsight.access import read_token
from roadsight.api import studies as api
from roadsight.api.serving import serve
from roadsight.cli import options
from roadsight.cli.output import ProgressLine, print_study


def demo(
    out: Annotated[str, Option(metavar="DIR", help="Where everything goes.")] = "runs/demo",
    steps: options.Steps = None,
    seeds: Annotated[int | None, Option(min=1, max=1000, help="How many seeds each row gets.")] = None,
) -> None:
    """Run a small ablation on synthetic scenes, serve the winner, and send it an image."""
    from data_connectors.images import decode, encode_jpeg
    from data_connectors.reader import open_dataset
    from roadsight.api.claiming import claim
    from roadsight.cluster.session import session
    from roadsight.inference.detections import Detections
    from roadsight.reports.drawing import annotate
    from roadsight.studies.experiment import DEMO_PICTURE_FILE
    from roadsight.training.outputs import write_own

    store = open_store(out)
    claim(store, [DEMO_PICTURE_FILE])
    with session("local"):
        settings = options.given(steps=steps, seeds=seeds and list(range(seeds)))
        study = api.ablate("demo", out=out, on_progress=ProgressLine(), **settings)
        print_study(study)
        dataset = open_dataset(study.data.address)
        image = dataset.store.read(dataset.split("val")[0].key)
        assert study.model is not None
        with serve(study.model) as server:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # loopback is never behind a proxy
            if token := read_token():
                direct.addheaders = [("Authorization", f"Bearer {token}")]
            with direct.open(server.detect_url(), image, timeout=60) as answer:
                prediction = json.load(answer)

    write_own(store, DEMO_PICTURE_FILE, encode_jpeg(annotate(decode(image), Detections.from_dict(prediction))))
    print(f"Picture: {store.locate(DEMO_PICTURE_FILE)} ({len(prediction['detections'])} detections, served over HTTP)")
    print(f"Serve it again with: roadsight serve {study.model}")
