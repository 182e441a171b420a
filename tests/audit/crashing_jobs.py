"""Jobs for a worker, which imports them by this module's name."""

import os
import signal
import threading

from sidemark.errors import ModelError, UnreadableError


def misbehave(how):
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "hang":
        threading.Event().wait()
    if how == "print":
        os.write(1, b"noise from a decoder")
    errors = {
        "unreadable": UnreadableError("it is damaged"),
        "quote": ValueError("SECRET^NAME"),
        "model": ModelError("no model"),
    }
    if how in errors:
        raise errors[how]
    return how


def each_misbehaving(page):
    return [misbehave(how) for how in page]


def examine_or_crash(settings, files):
    from sidemark.findings.examine import examine_together

    if any(path.name == "crash" for _, path in files):
        misbehave("crash")
    return examine_together(settings, files)
