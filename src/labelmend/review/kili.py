"""Set the review priority of a Kili project's assets from a ranking."""

import math
import os
import posixpath
import time
from collections import defaultdict
from itertools import count
from typing import Any

from pydantic import BaseModel
from urllib3 import PoolManager, Retry, Timeout
from urllib3.exceptions import HTTPError

from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.settings import KiliSettings
from labelmend.review.queue import Place, Results
from labelmend.storage.stores import open_store

KEY = "KILI_API_KEY"
BATCH = 100
CALLS_A_MINUTE = 500
BANDS = 10
TRIES = 3
RETRIES = Retry(
    total=6,
    redirect=False,  # the key goes to the endpoint that was named, and to no other
    backoff_factor=0.5,
    allowed_methods=None,  # both mutations can safely be sent twice
    status_forcelist=(429, 500, 502, 503, 504),
)
OUTCOME = "{ succeeded { assetId } declined { assetId } failed { assetId details } }"
ASSETS = """query assets($where: AssetWhere!, $first: PageSize!, $skip: Int!) {
  data: assets(where: $where, skip: $skip, first: $first) { id externalId } }"""
PRIORITY = f"""mutation($where: AssetWhere!, $priority: Int!) {{
  data: setAssetsPriority(where: $where, priority: $priority) {OUTCOME} }}"""
TO_REVIEW = f"mutation($where: AssetWhere!) {{ data: addAssetsToReview(where: $where) {OUTCOME} }}"


class Pushed(BaseModel):
    """All are images of the dataset."""

    priorities: dict[str, int] = {}
    """Those that were set, or on a dry run would be."""
    declined: list[str] = []
    failed: dict[str, str] = {}
    unknown: list[str] = []
    """With no asset in the project, or with several that could be theirs."""

    def sentences(self, dry_run: bool) -> list[str]:
        said = [f"Priorities {'that would be ' * dry_run}set: {len(self.priorities)}."]
        lists = {
            "Declined, as they are not waiting for work (see --add-to-review)": self.declined,
            "Unknown to the project": self.unknown,
            "Failed": [f"{image} ({cause})" for image, cause in self.failed.items()],
        }
        return said + [
            f"{what}: {len(own)}, such as {own[0]}." for what, own in lists.items() if own
        ]


class Client:
    def __init__(self, url: str) -> None:
        self.url, self.last, key = url, 0.0, os.environ.get(KEY, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise InputError(f"{KEY} must hold a Kili API key")
        headers = {"Authorization": f"X-API-Key: {key}"}
        self.pool = PoolManager(headers=headers, retries=RETRIES, timeout=Timeout(10, 10, 60))

    def call(self, query: str, **variables: Any) -> Any:
        time.sleep(max(0, self.last + 60 / CALLS_A_MINUTE - time.monotonic()))
        try:
            response = self.pool.request(
                "POST", self.url, json={"query": query, "variables": variables}, redirect=False
            )
            self.last = time.monotonic()
            if response.status in (401, 403):
                raise LabelmendError(f"Kili refuses the key in {KEY}")
            answer = response.json()
            if errors := answer.get("errors"):
                raise LabelmendError(f"Kili says: {errors[0]['message']}")
            return answer["data"]["data"]
        except HTTPError as error:
            raise LabelmendError(f"cannot reach {self.url}: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise LabelmendError(f"{self.url} does not answer as Kili does") from error

    def assets(self, project: str) -> dict[str, list[str]]:
        """Ids by external id. All are listed, since an unknown one would fail a whole call."""
        found = defaultdict(list)
        for skip in count(0, BATCH):
            page = self.call(ASSETS, where={"project": {"id": project}}, first=BATCH, skip=skip)
            for asset in page:
                found[asset["externalId"]].append(asset["id"])
            if len(page) < BATCH:
                break
        return found

    def act(self, mutation: str, images: dict[str, str], pushed: Pushed, **more: int) -> list[str]:
        """`images` go by their assets' ids. Returns those that were declined."""
        declined = []
        for first in range(0, len(images), BATCH):
            ids, failed = list(images)[first : first + BATCH], {}
            for _ in range(TRIES):
                outcome = self.call(mutation, where={"idIn": ids}, **more)
                declined += [images[own["assetId"]] for own in outcome["declined"]]
                failed = {own["assetId"]: str(own["details"]) for own in outcome["failed"]}
                if not (ids := list(failed)):
                    break
            pushed.failed |= {images[asset]: cause for asset, cause in failed.items()}
        return declined


def priority(rank: int, total: int) -> int:
    """A call sets one value, so ranks share bands, which are narrowest at the top."""
    return BANDS - math.floor(BANDS * math.log(rank) / math.log(total + 1))


def _spellings(image: str) -> list[str]:
    endings = ["/".join(image.split("/")[first:]) for first in range(image.count("/") + 1)]
    return [name for own in endings for name in (own, posixpath.splitext(own)[0])]


def _matched(places: list[Place], assets: dict[str, list[str]]) -> dict[str, str]:
    """The asset of each image that has exactly one, which is no other image's."""
    claims = defaultdict(list)
    for place in places:
        name = next((name for name in _spellings(place.image) if name in assets), "")
        claims[name].append(place.image)
    return {
        own[0]: assets[n][0] for n, own in claims.items() if len(own) == len(assets.get(n, ())) == 1
    }


def push(settings: KiliSettings) -> Pushed:
    results, client = (
        Results.at(open_store(settings.results, settings.endpoint)),
        Client(settings.url),
    )
    asset_of = _matched(places := results.places(0), client.assets(settings.project))
    places, pushed, bands = (
        places[: settings.top or None],
        Pushed(),
        defaultdict[int, dict[str, str]](dict),
    )
    for place in places:
        if asset := asset_of.get(place.image):
            pushed.priorities[place.image] = priority(place.rank, len(places))
            bands[pushed.priorities[place.image]][asset] = place.image
        else:
            pushed.unknown.append(place.image)
    if settings.dry_run:
        return pushed
    for value, images in bands.items():
        declined = set(client.act(PRIORITY, images, pushed, priority=value))
        if settings.add_to_review and (again := {a: i for a, i in images.items() if i in declined}):
            client.act(TO_REVIEW, again, pushed)
            declined = set(client.act(PRIORITY, again, pushed, priority=value))
        pushed.declined += sorted(declined)
    for image in (*pushed.declined, *pushed.failed):
        pushed.priorities.pop(image, None)
    results.store.write("kili.json", pushed.model_dump_json(indent=2).encode())
    if pushed.failed:
        raise LabelmendError(" ".join(pushed.sentences(False)))
    return pushed
