"""The report says what the log holds, loads nothing, and keeps names as text."""

import collections
import html.parser
import re

REPORT = ["--no-packs", "-o", "report.html", "--threads", 1]


class Page(html.parser.HTMLParser):
    def __init__(self, kerntune):
        super().__init__()
        self.tags, self.attributes, self.text = collections.Counter(), [], ""
        self.feed((kerntune.folder / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_page_shows_each_trial_and_the_best_schedule(tuned):
    result = tuned("report", "network.onnx", *REPORT)
    page, kernels = Page(tuned), tuned.kernels()
    used = {(k["text"], k["layouts"]) for k in kernels if k["origin"] == "exact"}
    in_used_layouts = [t for t in tuned.trials() if (t["workload"], t["layouts"]) in used]
    assert result["all_trials"] == sum(not trial["confirmed"] for trial in tuned.trials())
    assert page.tags["circle"] == sum(not trial["confirmed"] for trial in in_used_layouts) + len(
        used
    )
    assert all(kernel["text"] in page.text for kernel in kernels)
    assert all(kernel["schedule"] in page.text for kernel in kernels)
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert not any(word in (value or "") for _, value in page.attributes for word in ("nan", "inf"))


def test_the_headline_is_the_whole_models_time_or_says_that_it_is_a_sum(tuned):
    def headline(trials):
        tuned("report", "network.onnx", *REPORT, "--db", tuned.write_trials("log.jsonl", trials))
        page = (tuned.folder / "report.html").read_text()
        return re.findall(r"<div><b>(.*?)</b>(.*?)</div>", page)[:3]

    trials = tuned.trials()
    kernels = [t for t in trials if not t["workload"].startswith("model")]
    assert headline(kernels)[0][1] == "sum of the kernels, tuned"
    assert headline([])[0][1] == "sum of the kernels, estimated"

    times = {"default": False, "samples_ns": [4_000_000], "baseline_ns": 5_000_000}
    model_record = next(t for t in trials if t not in kernels)
    assert headline([*kernels, model_record | times]) == [
        ("4.000 ms", "model, timed whole, tuned"),
        ("5.000 ms", "model, timed whole, default"),
        ("1.25x", "speed-up"),
    ]


def test_an_untuned_model_lists_what_to_tune(kerntune):
    untuned = kerntune("report", "network.onnx", *REPORT)["untuned"]
    assert Page(kerntune).tags["li"] == untuned == kerntune.compile()["schedules"]["default"]


def test_names_and_messages_stay_text(tuned):
    name = "<script>'&amp;\".onnx"
    (tuned.folder / "network.onnx").rename(tuned.folder / name)
    failure = {"outcome": "build-failed", "samples_ns": [], "message": name + "<img>"}
    failures = [{**t, **failure, "default": False} for t in tuned.trials() if not t["confirmed"]]
    tuned("db", "import", tuned.write_trials("failures.jsonl", failures))
    tuned("report", name, *REPORT)
    page = Page(tuned)
    assert f"build-failed ({name}<img>): " in page.text
    assert not page.tags["script"] and not page.tags["img"]
