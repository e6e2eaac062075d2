"""Results that are made by hand, a review that serves them, and a person at the keyboard."""

import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime

import uvicorn
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from labelmend.core.dataset import Finding, by_image
from labelmend.core.results import AuditResult, ClassQuality, ImageScore
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.data.images import ImageLoader
from labelmend.report.result_files import result_files
from labelmend.report.summary import summarise, summarise_mending
from labelmend.review import decisions
from labelmend.review.label_state import LabelState
from labelmend.review.session import Session
from labelmend.review.settings import ReviewSettings
from labelmend.server.routes import make_app
from labelmend.storage.stores import open_store
from support import MIDDLE, ROW, encoded, find, picture, read, write

CORNER = (0.05, 0.05, 0.2, 0.2)


def box_files(images=8, size=(400, 200)):
    """Each image has one nut in its middle."""
    files = {f"{n}.jpg": encoded(picture(n, size)) for n in range(images)}
    return files | {f"{n}.txt": ROW for n in range(images)} | {"classes.txt": "nut\nbolt\nwasher\n"}


def missing(number, score=0.9, xyxy=CORNER):
    fix = {"proposed_label": "bolt", "proposed_xyxy": xyxy, "detail": "this bolt has no box"}
    return Finding(image=f"{number}.jpg", kind="missing", score=score, **fix)


def spurious(number, score=0.9):
    given = {"given_label": "nut", "given_xyxy": MIDDLE, "where": "line 1"}
    return Finding(image=f"{number}.jpg", kind="spurious", score=score, detail="no nut", **given)


def wrong_class(image, given, proposed, score=0.9, head="label"):
    labels = {"head": head, "given_label": given, "proposed_label": proposed}
    detail = f"labelled {given}, but looks like {proposed}"
    return Finding(image=image, kind="wrong_class", score=score, detail=detail, **labels)


def ranking_of(dataset, findings):
    """Return an entry for each image, with the score of its first finding, worst first."""
    grouped, entries = by_image(findings), []
    for sample in dataset.samples:
        scores = [finding.score for finding in grouped[sample.image]]
        reason = grouped[sample.image][0].detail if scores else "nothing suspect"
        entry = ImageScore(
            image=sample.image,
            score=max(scores, default=0.01),
            reason=f"possibly {reason}" if scores and scores[0] <= 0.5 else reason,
            expected_errors=sum(scores),
            findings=grouped[sample.image],
        )
        entries += [entry] if sample.label_file or dataset.task == "boxes" else []
    return sorted(entries, key=lambda entry: -entry.score)


def publish(root, files, findings, mending=None, patterns=(), **options):
    """Write a dataset into `root/data`, and results with these findings into `root/out`."""
    dataset = read(root / "data", files, **options)
    places = {name: str(root / name) for name in ("data", "out", "cache")}
    settings = Settings(verb="mend" if mending else "audit", **places, **options)
    quality = ClassQuality(name=dataset.classes[0], labels=1, images=1, judged=True, figures={})
    result = AuditResult(
        ranking=ranking_of(dataset, findings), classes=[quality], quality={}, patterns=patterns
    )
    folds = Folds(fold=[0] * len(dataset.samples), groups=1)
    summary = summarise(dataset.task, settings, dataset, folds, result)
    if mending:
        summary.mended = summarise_mending(mending, [])
    loader, cache = ImageLoader(open_store(settings.data), 255), open_store(settings.cache)
    files = result_files(summary, dataset, result, loader, cache, mending)
    return write(root / "out", files | {"summary.json": summary.model_dump_json()})


def decision(dataset, image, reviewer="ann", source="", verdict="", **labels):
    """Return a decision that gives an image these `boxes` or `cells`, or that it is fine."""
    [sample] = [sample for sample in dataset.samples if sample.image == image]
    if "boxes" in labels:
        labels["boxes"] = [{"label": label, "xyxy": xyxy} for label, xyxy in labels["boxes"]]
    return decisions.ImageDecision(
        decision=verdict or ("corrected" if labels else "fine"),
        image=image,
        pixels=decisions.short_digest(sample),
        task=dataset.task,
        given=LabelState.of(sample, dataset),
        labels=labels or None,
        reviewer=reviewer,
        time=datetime.now(UTC),
        source=source,
    )


def saved(path, *decided):
    path.write_bytes(decisions.serialise(list(decided)))
    return path


@contextmanager
def served(results, token=""):
    """Serve a review on loopback from a thread, and yield its address."""
    app = make_app(Session(ReviewSettings(results=str(results))), "labelmend apply", token)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class Person:
    """Uses a review in the browser, and waits for the page after each step."""

    def __init__(self, browser, address=None):
        self.browser = browser
        if address:
            browser.get_log("browser")
            browser.get(address)
            browser.execute_script("localStorage.clear()")
            self.reload()

    def wait(self, condition=lambda: True):
        def is_ready(_):
            return not find(self.browser, "[aria-busy=true]") and condition()

        WebDriverWait(self.browser, 30, 0.02).until(is_ready)

    def reload(self):
        self.browser.refresh()
        self.wait()

    def press(self, *keys):
        for key in "".join(keys):
            ActionChains(self.browser).send_keys(key).perform()
            self.wait()

    def get(self, selector):
        return find(self.browser, selector)[0]

    def button(self, action):
        return self.get(f"[data-action={action}]")

    @property
    def image(self):
        """The name of the image on the stage. It is empty at the end."""
        return self.get("#image-name").text

    def drag(self, start, end=None):
        """Drag between two points, in fractions of the image, or click on one."""
        frame, actions = self.get("#picture").rect, ActionChains(self.browser, duration=0)
        pointer = actions.w3c_actions.pointer_action
        for index, (x, y) in enumerate([start, end or start]):
            pointer.move_to_location(
                frame["x"] + x * frame["width"], frame["y"] + y * frame["height"]
            )
            pointer.pointer_up() if index else pointer.pointer_down()
        actions.perform()
