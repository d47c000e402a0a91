"""resources/scripts/capture.py as functions."""

import contextlib
import io
import runpy
import sys
from unittest import mock

from bench import ROOT

SCRIPT = ROOT / "resources/scripts/capture.py"


def refusal(*arguments):
    """The script's last words if it fails, or else None. It runs in this process, which spares it
    the import of PyTorch."""
    printed = io.StringIO()
    with (
        mock.patch.object(sys, "argv", [str(word) for word in (SCRIPT, *arguments)]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            runpy.run_path(str(SCRIPT), run_name="__main__")
        except SystemExit as end:
            return end.code if isinstance(end.code, str) else printed.getvalue().splitlines()[-1]
    return None


def capture(model, text, *options):
    if words := refusal(model, text, "--dtype", "float32", "--force", *options):
        raise RuntimeError(words)
