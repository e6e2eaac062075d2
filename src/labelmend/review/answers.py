"""Turn decisions into the answers that a ranking learns from, and recalibrate an audit."""

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.results import DEFAULT_THRESHOLD, AuditResult, ImageScore
from labelmend.data.change_kinds import NEW_LABEL_KINDS
from labelmend.review.apply import Review
from labelmend.review.decisions import FindingSnapshot, ImageDecision
from labelmend.review.learning import MIN_ANSWERS, Answer, ErrorModel
from labelmend.review.queue import WEAK_REASON
from labelmend.review.remaining import remaining_errors
from labelmend.review.reviewed_images import current_changes, has_same_effect


def answer_about_image(
    decisions: list[ImageDecision], entry: ImageScore, sample: Sample, dataset: Dataset
) -> Answer:
    """Return what some reviewers' decisions tell. An image is wrong if any of them says so."""
    changes = max((current_changes(one, sample, dataset) or [] for one in decisions), key=len)
    errors = [change for change in changes if change.kind not in NEW_LABEL_KINDS]
    spot_check = min(decisions, key=lambda decision: decision.time).spot_check
    if not errors and any(decision.decision == "wrong" for decision in decisions):
        return Answer(1, spot_check=spot_check)
    confirmed = {
        position: any(_confirms(error, finding) for error in errors)
        for position, finding in enumerate(entry.findings)
    }
    return Answer(len(errors), confirmed, spot_check)


def _confirms(change: Finding, finding: Finding) -> bool:
    """Return whether a change shows the finding's label to be wrong, whatever its fix."""
    if not finding.given_label:
        return has_same_effect(change, finding)
    if finding.given_xyxy and not finding.region:
        return change.where == finding.where
    return (change.head, change.given_label) == (finding.head, finding.given_label)


def answers_in(review: Review, entries: list[ImageScore]) -> dict[int, Answer]:
    """Return the answers by position in the ranking. Those about whole images are in time order.

    The decisions within the dataset are left out. They tell only what was found to be right.
    """
    rows = {entry.image: row for row, entry in enumerate(entries)}
    dataset, answers = review.dataset, {}
    for image in [image for image in review.by_image if image in rows]:
        sample, accepted = review.samples[image], {}
        for position, finding in enumerate(entries[rows[image]].findings):
            snapshot = FindingSnapshot.of(finding, sample, dataset.classes)
            for decision in filter(snapshot.is_about_same_label, review.by_image[image]):
                if decision.source:
                    accepted[position] = decision.decision == "accept"
        if accepted:
            answers[rows[image]] = Answer(None, accepted)
    given = {
        image: decisions
        for image, by_author in review.images.decisions.items()
        if image in rows and (decisions := [one for one in by_author.values() if one.source])
    }
    for image in sorted(given, key=lambda image: min(one.time for one in given[image])):
        row = rows[image]
        answers[row] = answer_about_image(
            given[image], entries[row], review.samples[image], dataset
        )
    return answers


def recalibrate(result: AuditResult, review: Review) -> None:
    """Correct the scores of the images that nobody has reviewed, and sort the ranking again."""
    if not review.given_images:
        return
    entries = [entry for entry in result.ranking if review.samples[entry.image].label_file]
    answers = answers_in(review, entries)
    if len(answers) < MIN_ANSWERS:
        return
    estimates = ErrorModel(entries, review.dataset).estimate(answers)
    probabilities = iter(estimates.findings.tolist())
    by_images = any(answer.errors is not None for answer in answers.values())
    for row, entry in enumerate(entries):
        scores = [next(probabilities) for _ in entry.findings]
        if row not in answers and entry.judged:
            entry.score = float(estimates.wrong[row])
            _rescore_findings(entry, [min(score, entry.score) for score in scores])
            if by_images:
                entry.expected_errors = float(estimates.errors[row])
    result.ranking.sort(key=lambda entry: -entry.score)


def _rescore_findings(entry: ImageScore, scores: list[float]) -> None:
    """Give an image's findings new scores, and keep its reason true of the first."""
    if not scores:
        return
    described = entry.findings[0]
    for finding, score in zip(entry.findings, scores, strict=True):
        entry.expected_errors = max(0, entry.expected_errors + score - finding.score)
        finding.certainty *= score / finding.score if finding.score else 0
        finding.score = score
    entry.findings.sort(key=lambda finding: -finding.score)
    first, reason = entry.findings[0], entry.reason.removeprefix(WEAK_REASON)
    if first is not described:
        reason = first.detail
    entry.reason = reason if first.score > DEFAULT_THRESHOLD else WEAK_REASON + reason


def notes_on_answers(result: AuditResult, review: Review) -> list[str]:
    """Return the summary's sentences on what an audit has learned from `--decisions`."""
    entries = [entry for entry in result.ranking if review.samples[entry.image].label_file]
    answers = answers_in(review, entries) if review.given_images else {}
    reviewed = {entries[row].image for row in answers} | {*review.by_image} & review.given_images
    if len(reviewed) < MIN_ANSWERS:
        return []
    notes = [f"The scores have been recalibrated with the answers about {len(reviewed)} images."]
    whole = [answer for answer in answers.values() if answer.errors is not None]
    remaining = remaining_errors(whole, len(entries))
    # Once labels have been edited, the random checks were drawn from another set of errors.
    if remaining.checks and not (review.images.lapsed or review.without_image):
        notes.append(remaining.sentence())
    return notes
