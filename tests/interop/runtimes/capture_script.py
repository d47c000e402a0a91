"""resources/scripts/capture.py as functions."""

import contextlib
import io
import runpy
import sys
from unittest import mock

from bench import ROOT

SCRIPT = ROOT / "resources/scripts/capture.py"


def outcome(*arguments):
    """What the script prints, and its last words if it fails. It runs in this process, which spares
    it the import of PyTorch."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", [str(word) for word in (SCRIPT, *arguments)]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            runpy.run_path(str(SCRIPT), run_name="__main__")
        except SystemExit as end:
            text = printed.getvalue()
            return text, end.code if isinstance(end.code, str) else text.splitlines()[-1]
    return printed.getvalue(), None


def refusal(*arguments):
    return outcome(*arguments)[1]


def capture(model, text, *options):
    """Gives what the script prints."""
    printed, words = outcome(model, text, "--dtype", "float32", "--force", *options)
    if words:
        raise RuntimeError(words)
    return printed
