"""Runs `learn`: tries each thing that a site can teach, and adopts what proves itself."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from sidemark.archives.settings import ArchiveSettings
from sidemark.common.text import counted
from sidemark.common.workers import Progress, unwatched
from sidemark.findings.judging import judge_all
from sidemark.laterality.self_test import FEWEST_TO_LEARN_FROM
from sidemark.laterality.sides import Side
from sidemark.laterality.site import Profile, ProposedRule
from sidemark.laterality.witnesses import Doubt
from sidemark.learning.comparison import Score, change_between, outcomes_of, score_of
from sidemark.learning.examples import Study, draw_studies
from sidemark.learning.headers import meaningful_phrases, proposed_rules
from sidemark.learning.holds import lift_holds
from sidemark.learning.markers import corner_stations, fit_layer, other_alphabet, stations_without
from sidemark.learning.page import page_path, write_page
from sidemark.learning.views import trusted_views
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.database import open_database
from sidemark.store.profiles import latest_version, load_profile, note_learning, save_profile
from sidemark.store.routes import count_repairable
from sidemark.store.stations import load_stations

_FEWEST_OF_A_SIDE = 4
_LEAST_GAIN, _LEAST_GAIN_FOR_CORNERS, _LEAST_GAIN_FOR_CODES = 2, 5, 8
"""Studies. Eight first letters that all match the side are initials by a chance of 1 in 256."""


@dataclass(frozen=True)
class Lesson:
    subject: str
    adopted: bool
    outcome: str  # in a sentence


@dataclass(frozen=True)
class LearnResult:
    version: int  # of the profile that is now in use, or 0 for none
    changed: bool
    studies: int  # with a side that is recorded or decided, among those that were drawn
    shortage: str | None  # how many more are needed, if those are too few
    lessons: tuple[Lesson, ...]
    before: Score
    after: Score
    missing: int  # limb images in the database that record no side
    automatic_before: int
    automatic_after: int
    lifted: tuple[str, ...]  # the stations whose count of sides no longer suggests a fixed letter
    unread: int  # of the images with a known side, those of which the audit kept no features
    proposed: tuple[ProposedRule, ...]  # and not yet turned on
    report: Path | None

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"report": self.report and str(self.report)}


def learn(
    db: str | Path = DEFAULT_DATABASE,
    *,
    report: str | Path | None = None,
    archive: str | None = None,
    settings: ArchiveSettings | None = None,
    progress: Progress = unwatched,
) -> LearnResult:
    """Learn from the recorded sides and the decisions in `db`, and judge its images again.

    It reads no image to learn. It fetches a few for the crops on its page, which goes to `report`
    or else beside the database. `archive` and `settings` say where from, if not from a folder.

    Returns the profile's `version`, the `lessons`, and the scores `before` and `after`.
    """
    with open_database(db, write=True) as connection:
        page = page_path(connection, db, report)
        progress("Judging", 0, None)
        judge_all(connection)  # which also ends the work of a `learn` that was killed
        in_use = load_profile(connection) or Profile()
        automatic = count_repairable(connection).automatic.total()
        progress("Learning", 0, None)
        studies = list(draw_studies(connection))
        connection.commit()

        known, shortage = _enough(studies)
        learner = _Learner(studies, in_use)
        before = outcomes_of(studies, in_use, learner.as_shipped)
        if not shortage:
            learner.learn()
        profile, after = (in_use, before) if shortage else (learner.profile, learner.outcomes)
        stations = load_stations(connection)
        if changed := profile != in_use:
            adopted = [each.subject.lower() for each in learner.lessons if each.adopted]
            change = f"Learnt from {known:,} studies: {', '.join(adopted) or 'nothing holds now'}."
            save_profile(connection, profile, change)
            progress("Judging", 0, None)
            judge_all(connection)
        if lifted := lift_holds(connection, stations, after):
            judge_all(connection)
        proposed = tuple(proposed_rules(connection, studies, profile))
        note_learning(connection, proposed)
        connection.commit()

        now = count_repairable(connection)
        result = LearnResult(
            latest_version(connection),
            changed,
            known,
            shortage,
            tuple(learner.lessons),
            score_of(before),
            score_of(after),
            now.images,
            automatic,
            now.automatic.total(),
            tuple(lifted),
            sum(each.is_independent and not each.features for study in studies for each in study),
            proposed,
            None if shortage else page,
        )
        if not shortage:
            shipped = learner.as_shipped
            write_page(connection, page, result, profile, (shipped, after), archive, settings)
        return result


class _Learner:
    """Starts from Sidemark as shipped each time, so that nothing stays that no longer holds."""

    def __init__(self, studies: Sequence[Study], in_use: Profile) -> None:
        self._studies, self._in_use = studies, in_use
        self.profile = Profile(rules=in_use.rules)
        self.lessons: list[Lesson] = []
        self.outcomes = self.as_shipped = outcomes_of(studies, self.profile)

    def learn(self) -> None:
        models = Counter(e.features.model for study in self._studies for e in study if e.features)
        self.profile = replace(self.profile, model=max(models, key=models.__getitem__, default=""))
        self._learn_reading()
        phrases = meaningful_phrases(self.outcomes)
        self._adopt(
            "Codes and descriptions",
            [replace(self.profile, phrases=phrases)] * bool(phrases),
            f"{counted(len(phrases), 'of them names', 'of them name')} a side here",
            "none names a side that was not understood already",
            least_gain=None,
        )
        views = trusted_views(self.outcomes, self.profile.model)
        kinds = {(each.body_part, each.view): each.mirrored for each in views}
        hung = f", of which {sum(kinds.values())} hung the other way round" * any(kinds.values())
        self._adopt(
            "Side from anatomy",
            [replace(self.profile, views=views)] * bool(views),
            f"it is trusted on {counted(len(kinds), 'view')}{hung}",
            "no view has enough studies on which the bones agree",
            least_gain=None,
        )
        if not any(each.adopted for each in self.lessons):
            self.profile = Profile(rules=self.profile.rules)

    def _learn_reading(self) -> None:
        alphabet = other_alphabet(self._studies)
        others = stations_without(alphabet, self._studies) if alphabet else ()
        self._adopt(
            "Alphabet",
            [replace(self.profile, alphabets=(alphabet,), alphabet_exceptions=others)]
            if alphabet
            else [],
            f"this site writes {alphabet}"
            + f", except at {counted(len(others), 'station')}" * bool(others),
            "it is the one that the audit used",
        )
        earlier = self._in_use.layer if self._in_use.model == self.profile.model else None
        layers = filter(None, (earlier, fit_layer(self._studies, self.profile)))
        self._adopt(
            "Markers",
            [replace(self.profile, layer=layer) for layer in layers],
            "they are told from this site's other marks",
            "no mark that the audit kept predicts the side",
        )
        images = (each.evidence for study in self.outcomes for each in study)
        if any(marker.doubt is Doubt.IN_CORNER for image in images for marker in image.markers):
            stations = corner_stations(self.outcomes)
            self._adopt(
                "Letters in a corner",
                [replace(self.profile, corner_stations=stations)] * bool(stations),
                f"they are markers at {counted(len(stations), 'station')}",
                "they do not name both sides rightly, so may be a cassette's",
                least_gain=_LEAST_GAIN_FOR_CORNERS,
            )
        marks = (m for s in self._studies for e in s if e.features for m in e.features.marks)
        if any(mark.may_be_initial and max(mark.logits.values()) > 0 for mark in marks):
            self._adopt(
                "Staff codes",
                [replace(self.profile, staff_codes=True)],
                "the first of three letters is the side",
                least_gain=_LEAST_GAIN_FOR_CODES,
            )

    def _adopt(
        self,
        subject: str,
        candidates: Iterable[Profile],
        found: str,
        nothing: str = "",
        *,
        least_gain: int | None = _LEAST_GAIN,
    ) -> None:
        """Takes the safe candidate that gains most.

        With no `least_gain` it need only be safe, since its worth lies in the conflicts it finds.
        """
        best, outcome = None, nothing
        for candidate in candidates:
            outcomes = outcomes_of(self._studies, candidate, self.outcomes)
            change = change_between(self.outcomes, outcomes)
            net = change.gained - change.lost
            measured = (
                f"better in {counted(change.gained, 'study', 'studies')} and worse in "
                f"{change.lost:,}"
            )
            refusal = change.objection(new_letters=candidate.alphabets != self.profile.alphabets)
            if least_gain is not None and net < max(least_gain, change.lost):
                slight = f"it is {measured}, which is too little gain"
                refusal = refusal or (
                    slight if change.gained + change.lost else "nothing is gained"
                )
            if not refusal and (best is None or net > best[0]):
                best = net, candidate, outcomes
                outcome = found + f"; it is {measured}" * (least_gain is not None)
            elif best is None and refusal:
                outcome = refusal
        if best:
            _, self.profile, self.outcomes = best
        self.lessons.append(Lesson(subject, bool(best), f"{outcome[0].upper()}{outcome[1:]}."))


def _enough(studies: Sequence[Study]) -> tuple[int, str | None]:
    """Counts the studies that can prove something, and says how many more are needed, if any."""
    known = [sides for s in studies if (sides := {e.side for e in s if e.is_independent})]
    left, right = (sum(side in each for each in known) for side in (Side.LEFT, Side.RIGHT))
    lacking = {"left": _FEWEST_OF_A_SIDE - left, "right": _FEWEST_OF_A_SIDE - right}
    of_a_side = {name: count for name, count in lacking.items() if count > 0}
    more = max(FEWEST_TO_LEARN_FROM - len(known), sum(of_a_side.values()))
    if more <= 0:
        return len(known), None
    among = " and ".join(f"{count} {name}" for name, count in of_a_side.items())
    return len(known), (
        f"{counted(len(known), 'study has', 'studies have')} a side to learn from ({left:,} left, "
        f"{right:,} right). It needs {more} more{f', with at least {among}' * bool(among)}: audit "
        "more studies that record a side, or decide on so many in review."
    )
