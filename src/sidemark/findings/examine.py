"""Examines files with the chosen model, and gives their evidence.

This runs in a worker. The libraries are imported there, so that the caller does not wait for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Self

from sidemark.common.workers import Failure
from sidemark.errors import NotDicomError, SettingError, UnreadableError
from sidemark.laterality.evidence import Evidence, FileEvidence, needs_pixels
from sidemark.laterality.sides import Alphabet, Remark
from sidemark.laterality.witnesses import HeaderFacts, Marker, Method, Source
from sidemark.vision.model import Model, usable_method

if TYPE_CHECKING:
    from pydicom import Dataset

    from sidemark.archives.remote import Instance
    from sidemark.dicom.radiograph import Radiograph
    from sidemark.vision.reader import Reader
    from sidemark.vision.text import TextReader
    from sidemark.vision.whole_image import WholeImageNetwork

_REVISION = 4
"""Raise it when the same file and model could give other evidence, so that audits read again."""
_MOST_PIXELS = 40_000_000
"""Of the images that are in memory together."""


@dataclass(frozen=True)
class ReaderSettings:
    model: Path | None
    alphabet: Alphabet
    method: Method | None = None  # None for the model's own

    @classmethod
    def of(cls, model: str | Path | None, alphabet: str, method: str | None) -> Self:
        folder = Path(model).absolute() if model else None
        return cls(folder, Alphabet(alphabet), None if method is None else Method(method))

    def identity(self) -> str:
        """Gives a text that changes with whatever could change a reading. Raises if unusable."""
        model = Model.open(self.model)
        method = usable_method(model, self.method)
        other_letters = method is not Method.DETECTOR and self.alphabet is not Alphabet.L_R
        if other_letters and _has_shipped_classifier(model):
            raise SettingError(
                f"the shipped classifier knows only L/R, so {self.alphabet} needs the detector"
            )
        return f"{version('sidemark')}+{_REVISION} {model.fingerprint} {self.alphabet} {method}"


@dataclass(frozen=True)
class RetrievedFile:
    file_id: int
    instance: "Instance"
    digest: str
    content: bytes = field(repr=False)


@dataclass(frozen=True, eq=False)
class _Image:
    """Holds an image whose pixels are yet to be read."""

    dataset: "Dataset"
    header: HeaderFacts
    area: int


@cache
def reader_for(settings: ReaderSettings) -> "Reader":
    from sidemark.vision.reader import Reader  # only a worker needs ONNX Runtime

    return Reader(Model.open(settings.model), settings.alphabet, settings.method)


@cache
def text_reader() -> "TextReader":
    from sidemark.vision.text import TextReader

    return TextReader()


@cache
def network_for(model: Path | None, name: str) -> "WholeImageNetwork":
    from sidemark.vision.whole_image import WholeImageNetwork

    return WholeImageNetwork(Model.open(model), name)


def examine(
    settings: ReaderSettings, file: tuple[int, Path], *, whatever_the_part: bool = False
) -> FileEvidence:
    return examine_together(settings, [file], whatever_the_part=whatever_the_part)[0]


def examine_together(
    settings: ReaderSettings, files: Sequence[tuple[int, Path]], *, whatever_the_part: bool = False
) -> list[FileEvidence]:
    """Takes the files through each step together, which keeps that step in the CPU's cache."""
    found: dict[int, FileEvidence] = {}
    waiting: dict[int, _Image] = {}
    for number, (_, path) in enumerate(files):
        opened = _opened(settings, path, whatever_the_part=whatever_the_part)
        if isinstance(opened, _Image):
            waiting[number] = opened
        else:
            found[number] = opened
        if number + 1 == len(files) or sum(each.area for each in waiting.values()) >= _MOST_PIXELS:
            found.update(zip(waiting, _read(settings, [*waiting.values()]), strict=True))
            waiting.clear()
    return [found[number] for number in range(len(files))]


def _opened(
    settings: ReaderSettings, path: Path, *, whatever_the_part: bool
) -> FileEvidence | _Image:
    from sidemark.dicom.files import read_header

    try:
        dataset = read_header(path)
    except NotDicomError:
        return FileEvidence(None)
    return _from_header(settings, dataset, whatever_the_part=whatever_the_part)


def _from_header(
    settings: ReaderSettings, dataset: "Dataset", *, whatever_the_part: bool = False
) -> FileEvidence | _Image:
    """Gives the evidence, unless that needs the pixels."""
    from sidemark.dicom.attributes import integer
    from sidemark.dicom.facts import header_facts
    from sidemark.dicom.recorded import marker_side, state_texts

    header = header_facts(dataset)
    if not header.out_of_scope and (whatever_the_part or needs_pixels(header)):
        area = integer(dataset, "Rows", 0) * integer(dataset, "Columns", 0)
        deflated = getattr(dataset, "buffer", None) is not None  # and so in memory, at any size
        return _Image(dataset, header, _MOST_PIXELS if deflated else area)
    drawn = tuple(
        (text.sop_instance_uid, Marker(side, text.box, 1.0, False, Source.PRESENTATION_STATE))
        for text in state_texts(dataset)
        if (side := marker_side(text.text, settings.alphabet))
    )
    return FileEvidence(Evidence(header), drawn)


def _read(settings: ReaderSettings, images: Sequence[_Image]) -> list[FileEvidence]:
    from sidemark.dicom.pixels import decode

    if not images:
        return []
    reader = reader_for(settings)
    found: dict[_Image, FileEvidence] = {}
    decoded: dict[_Image, Radiograph] = {}
    for image in images:
        try:
            decoded[image] = decode(image.dataset, reader.detail)
        except UnreadableError as error:
            found[image] = FileEvidence(Evidence(image.header, error=str(error)))
        if "PixelData" in image.dataset:
            del image.dataset.PixelData  # so that the next image reuses its memory
    remarks = [_remarks_in_pixels(image.dataset, each) for image, each in decoded.items()]
    readings = reader.read_with_features([*decoded.values()])
    for image, said, (reading, features) in zip(decoded, remarks, readings, strict=True):
        evidence = Evidence(image.header, replace(reading, remarks=said))
        found[image] = FileEvidence(evidence, features=features)
    return [found[image] for image in images]


def header_alone(path: Path) -> HeaderFacts:
    """Reads only the header, so that a file whose pixels crashed a worker keeps its study."""
    from sidemark.dicom.facts import header_facts
    from sidemark.dicom.files import read_header

    return header_facts(read_header(path))


def evidence_after_failure(header: HeaderFacts | Failure, cause: str) -> FileEvidence:
    """Gives what is known of a file that crashed a worker, from the outcome of `header_alone`."""
    if isinstance(header, Failure):
        header = HeaderFacts()
    elif header.out_of_scope:  # a presentation state whose lost text may have been a marker
        header = HeaderFacts(header.study_instance_uid, "", header.sop_instance_uid)
    return FileEvidence(Evidence(header, error=cause))


def examine_copy(reader: ReaderSettings, copy: RetrievedFile) -> FileEvidence:
    from sidemark.dicom.files import parse_header

    opened = _from_header(reader, parse_header(copy.content))
    return _read(reader, [opened])[0] if isinstance(opened, _Image) else opened


def header_of_copy(copy: RetrievedFile) -> HeaderFacts:
    from sidemark.dicom.facts import header_facts
    from sidemark.dicom.files import parse_header

    return header_facts(parse_header(copy.content))


def _has_shipped_classifier(model: Model) -> bool:
    """Says whether it has the shipped classifier, which every other recipe copies."""
    return model.whole_image["classifier"] == Model.open().whole_image.get("classifier")


def _remarks_in_pixels(dataset: "Dataset", radiograph: "Radiograph") -> tuple[Remark, ...]:
    from sidemark.dicom.facts import burnt_in_remarks

    planes = {"text in the pixels": radiograph.pixels, "text in an overlay": radiograph.overlay}
    return tuple(
        remark
        for field, pixels in planes.items()
        if pixels is not None
        for remark in burnt_in_remarks(dataset, text_reader().read(pixels), field)
    )
