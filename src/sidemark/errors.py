"""Every error that Sidemark raises on purpose."""


class SidemarkError(Exception):
    """Its message is written for the user and holds no patient identity."""


class SettingError(SidemarkError, ValueError):
    """A job was called with a value that it does not take."""


class ExtraError(SidemarkError):
    """A job needs libraries that were not installed with Sidemark."""


class UnreadableError(SidemarkError):
    """A file or its pixels cannot be decoded. The message is the cause, without the path."""


class NotDicomError(UnreadableError):
    """The file is something other than DICOM."""


class ModelError(SidemarkError):
    """A model folder is missing, damaged or of a later format."""


class SourceError(SidemarkError):
    """The folder to be audited cannot be used."""


class OutputError(SidemarkError):
    """A report, export, overlay or database cannot be written where it was asked for."""


class StoreError(SidemarkError):
    """The database cannot be used, or does not hold what was asked for."""


class WorkerError(SidemarkError):
    """A worker process or a cluster cannot be used."""


class EditError(SidemarkError):
    """An image cannot be changed, or changed back. The message is the cause, without the path."""
