"""English text from Python's own installation: one to evaluate on and another to calibrate on.

They share no paragraph. Both change a little between releases of Python, and so do the figures.
"""

import ast
import re
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

CHARACTERS = 60_000  # Over 12,000 tokens. A check takes as many chunks of that as it needs.


def prose_of(documents):
    """The distinct paragraphs that are sentences, not code or tables, each as one line."""
    paragraphs = (
        " ".join(part.split()) for text in documents for part in re.split(r"\n\s*\n", text)
    )
    return [
        paragraph
        for paragraph in dict.fromkeys(paragraphs)
        if len(paragraph) > 120
        and paragraph.isascii()
        and sum(c.islower() or c == " " for c in paragraph) > 0.9 * len(paragraph)
    ]


def language_reference():
    return prose_of(topics[name] for name in sorted(topics))


def library_docstrings():
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        yield ast.get_docstring(ast.parse(file.read_bytes())) or ""


def write(path, paragraphs):
    path.write_text("\n\n".join(paragraphs)[:CHARACTERS].rstrip(), encoding="utf-8")
    return path


def evaluation_text(bench):
    """A file with the prose of the language reference."""
    return write(bench.scratch / "evaluation.txt", language_reference())


def calibration_text(bench):
    """A file with the prose of the standard library's module docstrings."""
    taken = set(language_reference())
    paragraphs = [
        paragraph for paragraph in prose_of(library_docstrings()) if paragraph not in taken
    ]
    return write(bench.scratch / "calibration.txt", paragraphs)
