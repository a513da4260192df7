"""What the manual's pages say, for the tests that hold them to it."""

import re

from harness import ROOT

TOOLS = sorted(path.name for path in (ROOT / "cmd").iterdir())


def examples(page):
    """The literal blocks and lines of the EXAMPLES section of a page's text."""
    section = re.search(r"^\.Sh EXAMPLES\n(.*?)(?=^\.Sh |\Z)", page, re.M | re.S)[1]
    blocks = re.findall(r"^\.Bd -literal[^\n]*\n(.*?)^\.Ed$|^\.Dl ([^\n]*\n)", section, re.M | re.S)
    return ["".join(block).replace("\\&", "").replace("\\e", "\\") for block in blocks]


def listed_options(page):
    """Each spelling in a page's `.It Fl` lines."""
    heads = " ".join(re.findall(r"^\.It( Fl .*)$", page, re.M))
    return {
        f"-{name}" for names in re.findall(r" Fl ([\w-]+(?: , (?!Fl )[\w-]+)*)", heads) for name in names.split(" , ")
    }
