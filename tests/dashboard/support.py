import html
import re
import time

from roadsight.cluster.jobs import JobState

MARKUP = "<img src=x onerror=document.title=1>'\""

SWEEP_FIELDS = {
    "name": "first",
    "data": "synthetic",
    "length": "10",
    "unit": "steps",
    "cell0": ["augment.zoom", "add", ""],
    "cell1": ["range", "choices", "range"],
    "cell2": ["0.1, 0.3", "null, p2", ""],
}


class NotedJobs:
    """Stands for the Jobs API where no job has to run."""

    url = "http://127.0.0.1:1"

    def __init__(self):
        self.known = {}

    def submit(self, job, module, argument):
        self.known[job] = JobState("RUNNING", "", None)

    def stop(self, job):
        self.known[job] = JobState("STOPPED", "", time.time())

    def states(self):
        return dict(self.known)

    def page(self, job):
        return self.url


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def work_of(client, key):
    return client.app.state.sources.run_index.fresh_view().work(key)
