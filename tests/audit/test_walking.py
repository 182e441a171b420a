import os
from pathlib import Path

from sidemark.archives.folder import walk


def files_in(root):
    return [entry.relative for entry in walk(root) if entry.stamp]


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"L")
    return path


def test_links_are_followed_once_and_loops_never(archive, tmp_path):
    touch(archive / "a" / "IM1")
    touch(tmp_path / "elsewhere" / "IM2")
    (archive / "a" / "loop").symlink_to(archive)
    (archive / "again").symlink_to(archive / "a")
    (archive / "up").symlink_to(tmp_path)
    for name in ("out", "out-again"):
        (archive / name).symlink_to(tmp_path / "elsewhere")
    assert files_in(archive) == ["a/IM1", "out/IM2"]


def test_a_broken_link_is_a_problem_and_a_pipe_is_no_file(archive):
    (archive / "broken").symlink_to("nowhere")
    (archive / "self").symlink_to("self")
    os.mkfifo(archive / "pipe")
    found = {entry.relative: (entry.stamp, bool(entry.problem)) for entry in walk(archive)}
    assert found == {"broken": ("", True), "self": ("", True), "pipe": ("", False)}


def test_a_folder_that_cannot_be_listed_does_not_hide_the_others(archive, monkeypatch):
    touch(archive / "locked" / "IM1")
    touch(archive / "open" / "IM2")
    iterdir = Path.iterdir

    # Permissions do not stop root, who runs CI.
    def refusing(path):
        if path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", refusing)
    found = [(entry.relative, entry.problem) for entry in walk(archive)]
    assert found == [("locked", "Permission denied"), ("open/IM2", None)]


def test_the_stamp_notices_an_edit_that_keeps_size_and_time(archive):
    file = touch(archive / "IM1")
    (before,), status = walk(archive), file.stat()
    while file.stat().st_ctime_ns == status.st_ctime_ns:  # the clock moves in ticks
        file.write_bytes(b"R")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    (after,) = walk(archive)
    assert after.stamp != before.stamp
