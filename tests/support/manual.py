"""What the manual's pages say, for the tests that hold them to it."""

import re

from harness import ROOT

TOOLS = sorted(path.name for path in (ROOT / "cmd").iterdir())


def examples(page):
    """The literal blocks of the EXAMPLES section of a page's text."""
    section = re.search(r"^\.Sh EXAMPLES\n(.*?)(?=^\.Sh |\Z)", page, re.M | re.S)[1]
    blocks = re.findall(r"^\.Bd -literal[^\n]*\n(.*?)^\.Ed$", section, re.M | re.S)
    return [block.replace("\\&", "").replace("\\e", "\\") for block in blocks]


def listed_options(page):
    """Each spelling in a page's `.It Fl` lines."""
    heads = re.findall(r"^\.It Fl (.*?)(?: (?:Ar|Cm|Li|Op|Oo) .*)?$", page, re.M)
    return {f"-{word}" for head in heads for word in head.split() if word not in (",", "Fl")}
