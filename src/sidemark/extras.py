"""The optional parts of an installation, and the one error for a missing one."""

from importlib.util import find_spec

from sidemark.errors import ExtraError

MODULES = {
    "cluster": ("distributed",),
    "deid": ("anyascii", "dicomanonymizer", "philter_ucsf", "rapidocr"),
    "demo": ("data_store",),
    "evaluate": ("matplotlib", "scipy"),
    "postgres": ("psycopg",),
    "train": ("lightning", "matplotlib", "onnx", "onnxscript", "timm", "torch", "torchvision"),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, MODULES[extra]))


def require_extra(extra: str) -> None:
    if not has_extra(extra):
        raise ExtraError(f"this needs the '{extra}' extra: in a clone, pip install '.[{extra}]'")
