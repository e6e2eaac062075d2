"""Set the priorities of a Kili project's assets from a ranking."""

import math
import os
import posixpath
import time
from collections import defaultdict
from itertools import count
from typing import Any, NamedTuple

from pydantic import BaseModel
from urllib3 import PoolManager, Retry, Timeout
from urllib3.exceptions import HTTPError

from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.settings import KiliSettings
from labelmend.review.queue import Results
from labelmend.storage.stores import open_store

KEY_VARIABLE = "KILI_API_KEY"
ASSETS_PER_CALL = 100
CALLS_PER_MINUTE = 500
TOP_PRIORITY = 10
TRIES_PER_ASSET = 3
HTTP_RETRIES = Retry(
    total=6,
    redirect=False,  # the key goes to the endpoint that was named, and to no other
    backoff_factor=0.5,
    allowed_methods=None,  # both mutations can safely be sent twice
    status_forcelist=(429, 500, 502, 503, 504),
)
_OUTCOME = "{ succeeded { assetId } declined { assetId } failed { assetId details } }"
LIST_ASSETS = """query assets($where: AssetWhere!, $first: PageSize!, $skip: Int!) {
  data: assets(where: $where, skip: $skip, first: $first) { id externalId } }"""
SET_PRIORITY = f"""mutation($where: AssetWhere!, $priority: Int!) {{
  data: setAssetsPriority(where: $where, priority: $priority) {_OUTCOME} }}"""
ADD_TO_REVIEW = (
    f"mutation($where: AssetWhere!) {{ data: addAssetsToReview(where: $where) {_OUTCOME} }}"
)


class PushResult(BaseModel):
    """What became of each image of the ranking. It is also the content of `kili.json`."""

    priorities: dict[str, int] = {}
    """The priorities that were set, or that a dry run would set."""
    declined: list[str] = []
    """The images whose assets are not waiting for work, and so take no priority."""
    failed: dict[str, str] = {}
    """The cause, for each image whose asset Kili failed to update."""
    unknown: list[str] = []
    """The images that have no asset in the project, or cannot be matched with just one."""

    def sentences(self, dry_run: bool) -> list[str]:
        """Return the result in a few sentences, for the terminal."""
        title = "Priorities that would be set" if dry_run else "Priorities set"
        problems = {
            "Declined, as they are not waiting for work (see --add-to-review)": self.declined,
            "Unknown to the project": self.unknown,
            "Failed": [f"{image} ({cause})" for image, cause in self.failed.items()],
        }
        return [f"{title}: {len(self.priorities)}."] + [
            f"{problem}: {len(images)}, such as {images[0]}."
            for problem, images in problems.items()
            if images
        ]


class Refusals(NamedTuple):
    """The ids of the assets that a mutation did not change. Each failure has its cause."""

    declined: list[str]
    failed: dict[str, str]


class KiliClient:
    """Kili's GraphQL API, called within its rate limit.

    Raises:
        InputError: The environment holds no API key.
    """

    def __init__(self, url: str) -> None:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} must hold a Kili API key")
        self.url = url
        self.last_call = 0.0
        self.pool = PoolManager(
            headers={"Authorization": f"X-API-Key: {key}"},
            retries=HTTP_RETRIES,
            timeout=Timeout(total=10, connect=10, read=60),
        )

    def call(self, query: str, **variables: Any) -> Any:
        """Send a query or a mutation, and return its field `data`."""
        time.sleep(max(0, self.last_call + 60 / CALLS_PER_MINUTE - time.monotonic()))
        try:
            response = self.pool.request(
                "POST", self.url, json={"query": query, "variables": variables}, redirect=False
            )
            self.last_call = time.monotonic()
            if response.status in (401, 403):
                raise LabelmendError(f"Kili refuses the key in {KEY_VARIABLE}")
            body = response.json()
            if errors := body.get("errors"):
                raise LabelmendError(f"Kili says: {errors[0]['message']}")
            return body["data"]["data"]
        except HTTPError as error:
            raise LabelmendError(f"cannot reach {self.url}: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise LabelmendError(f"{self.url} does not answer as Kili does") from error

    def list_assets(self, project: str) -> dict[str, list[str]]:
        """Return the ids of all the project's assets, by their external ids.

        Mutations could name external ids, but one that is unknown would fail the whole call.
        """
        ids, where = defaultdict(list), {"project": {"id": project}}
        for skip in count(0, ASSETS_PER_CALL):
            page = self.call(LIST_ASSETS, where=where, first=ASSETS_PER_CALL, skip=skip)
            for asset in page:
                ids[asset["externalId"]].append(asset["id"])
            if len(page) < ASSETS_PER_CALL:
                break
        return dict(ids)

    def mutate(self, mutation: str, asset_ids: list[str], **variables: int) -> Refusals:
        """Apply a mutation to the assets in batches, and try it again on those that fail."""
        refusals = Refusals(declined=[], failed={})
        for start in range(0, len(asset_ids), ASSETS_PER_CALL):
            batch = asset_ids[start : start + ASSETS_PER_CALL]
            for _ in range(TRIES_PER_ASSET):
                outcome = self.call(mutation, where={"idIn": batch}, **variables)
                refusals.declined.extend(asset["assetId"] for asset in outcome["declined"])
                failed = {asset["assetId"]: str(asset["details"]) for asset in outcome["failed"]}
                if not failed:
                    break
                batch = list(failed)
            refusals.failed.update(failed)
        return refusals

    def set_priority(self, asset_ids: list[str], priority: int, reopen: bool) -> Refusals:
        """Set one priority. With `reopen`, the assets that decline it go to review first."""
        first = self.mutate(SET_PRIORITY, asset_ids, priority=priority)
        if not reopen:
            return first
        reopening = self.mutate(ADD_TO_REVIEW, first.declined)
        second = self.mutate(SET_PRIORITY, first.declined, priority=priority)
        return Refusals(second.declined, first.failed | reopening.failed | second.failed)


def priority_of(rank: int, total: int) -> int:
    """Return the priority for a rank, from 10 down to 1.

    One call can set only one value, so ranks share bands. The bands are narrowest at the top.
    """
    return TOP_PRIORITY - math.floor(TOP_PRIORITY * math.log(rank) / math.log(total + 1))


def _possible_external_ids(image: str) -> list[str]:
    """Return the image's path and each end of it, with and without the extension, longest first."""
    parts = image.split("/")
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    return [name for ending in endings for name in (ending, posixpath.splitext(ending)[0])]


def _match_assets(images: list[str], assets: dict[str, list[str]]) -> dict[str, str]:
    """Return the asset id of each image that matches exactly one asset, which no other matches."""
    claims = defaultdict(list)
    for image in images:
        if external_id := next(filter(assets.get, _possible_external_ids(image)), None):
            claims[external_id].append(image)
    return {
        claimants[0]: assets[external_id][0]
        for external_id, claimants in claims.items()
        if len(claimants) == len(assets[external_id]) == 1
    }


def push(settings: KiliSettings) -> PushResult:
    """Set the priorities, and write `kili.json` beside the results unless this is a dry run.

    Raises:
        InputError: The results or the key cannot be used.
        LabelmendError: Kili cannot be reached, refuses the key, or fails to update an asset.
    """
    results = Results.open(open_store(settings.results, settings.endpoint))
    client = KiliClient(settings.url)
    # Images below `top` are matched too, since they can make an external id ambiguous.
    ranking = results.ranking()
    images = [ranked.image for ranked in ranking]
    asset_of = _match_assets(images, client.list_assets(settings.project))
    image_of = {asset: image for image, asset in asset_of.items()}
    ranking = ranking[: settings.top or None]

    result, assets_by_priority = PushResult(), defaultdict(list)
    for ranked in ranking:
        if asset := asset_of.get(ranked.image):
            priority = priority_of(ranked.rank, len(ranking))
            result.priorities[ranked.image] = priority
            assets_by_priority[priority].append(asset)
        else:
            result.unknown.append(ranked.image)
    if settings.dry_run:
        return result

    for priority, assets in assets_by_priority.items():
        refusals = client.set_priority(assets, priority, reopen=settings.add_to_review)
        result.declined += sorted({image_of[asset] for asset in refusals.declined})
        result.failed |= {image_of[asset]: cause for asset, cause in refusals.failed.items()}
    for image in (*result.declined, *result.failed):
        result.priorities.pop(image, None)
    results.store.write("kili.json", result.model_dump_json(indent=2).encode())
    if result.failed:
        raise LabelmendError(" ".join(result.sentences(dry_run=False)))
    return result
