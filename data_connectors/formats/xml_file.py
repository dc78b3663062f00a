"""XML that is safe to read, and that knows its line numbers."""

import re
from contextlib import suppress
from functools import cached_property
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from data_connectors.errors import LabelError
from data_connectors.formats.files import Files

_FIRST_TAG = re.compile(rb"<([A-Za-z][\w.-]*)")
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)


class XmlFile:
    def __init__(self, key: str, content: bytes, root_tag: str) -> None:
        self.key = key
        self._content = content.lstrip()  # a declaration must come first
        self._skipped_lines = content.count(b"\n", 0, len(content) - len(self._content))
        try:
            self._refuse_entities()
            self.root = ElementTree.fromstring(self._content)
        except (ElementTree.ParseError, expat.ExpatError) as error:
            line = error.lineno if isinstance(error, expat.ExpatError) else error.position[0]
            raise LabelError(f"not well-formed XML: {expat.ErrorString(error.code)}", self._at(line)) from error
        except (ValueError, LookupError) as error:
            raise LabelError(f"{error}; save it as UTF-8", key) from error
        if not all(child.tag.islower() for child in (self.root, *self.root)):
            for element in self.root.iter():
                element.tag = element.tag.lower()
        if self.root.tag != root_tag:
            raise LabelError(f"it should start with <{root_tag}>, and starts with <{self.root.tag[:40]}>", key)

    def where(self, element: Element) -> str:
        return self._at(self._lines[element])

    def _at(self, line: int) -> str:
        return f"{self.key}:{line + self._skipped_lines}"

    @cached_property
    def _lines(self) -> dict[Element, int]:
        """ElementTree keeps no lines, so a file with something to report is parsed again."""
        parser, lines = expat.ParserCreate(), []
        parser.StartElementHandler = lambda *_: lines.append(parser.CurrentLineNumber)
        parser.Parse(self._content, True)
        return dict(zip(self.root.iter(), lines, strict=True))

    def _refuse_entities(self) -> None:
        """An entity can expand without bound, or stand for another file. They are declared before the root."""

        def refuse(*_: object) -> None:
            raise LabelError("it declares XML entities, which label files have no use for", self.key)

        def stop(*_: object) -> None:
            raise StopIteration

        parser = expat.ParserCreate()
        parser.EntityDeclHandler, parser.StartElementHandler = refuse, stop
        with suppress(StopIteration):
            parser.Parse(self._content, True)


def starting_with(files: Files, root_tag: str) -> list[str]:
    """The XML files that label many images, and whose root is this."""
    first_tags = {key: _FIRST_TAG.search(_COMMENT.sub(b"", head)) for key, head in files.heads(".xml")}
    return [key for key, found in first_tags.items() if found and found[1].decode().lower() == root_tag]


def attribute(element: Element, name: str) -> str:
    """Return an attribute that must be present and not empty."""
    if value := element.get(name, "").strip():
        return value
    raise LabelError(f"<{element.tag}> has no {name}")


def child(element: Element, tag: str) -> Element:
    """Return a child element that must be present."""
    if (found := element.find(tag)) is None:
        raise LabelError(f"<{element.tag}> has no <{tag}>")
    return found
