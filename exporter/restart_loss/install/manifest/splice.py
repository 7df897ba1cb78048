"""Collects text edits to manifests and applies them at once. Each removal exactly undoes an insertion."""

import json
import re
from collections.abc import Collection
from itertools import groupby
from typing import Any

from restart_loss.errors import UserError
from restart_loss.install.manifest.render import Style, block, inline, quoted
from restart_loss.install.manifest.tree import Manifests, Node

_BREAK = re.compile(r"\r\n|\r|\n")
_DASH = re.compile(r"(?<![^\r\n]) *-(?=\s)")
_LONE_MARKER = re.compile(r"---(\r\n|\r|\n)")


class Splices:
    def __init__(self, manifests: Manifests) -> None:
        self.manifests = manifests
        self.text = manifests.text
        self.newline = found[0] if (found := _BREAK.search(self.text)) else "\n"
        self._edits: list[tuple[int, int, str]] = []
        self._drop_final_newline = False  # The last line is removed, and it had no break.
        self._documents = {document.root: index for index, document in enumerate(manifests.documents)}

    def applied(self) -> Manifests:
        if not self._edits:
            return self.manifests
        pieces, done = [], 0
        for start, end, new in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self.text[done:start], new]
            done = max(done, end)
        text = "".join(pieces) + self.text[done:]
        return Manifests(text.removesuffix("\n").removesuffix("\r") if self._drop_final_newline else text)

    def replace(self, start: int, end: int, new: str) -> None:
        self._edits.append((start, end, new))

    def style_of(self, entry: Node) -> Style:
        """Infers the indentation from `entry`, a list under a key, and from the mapping that holds it."""
        holder = entry.parent
        if not (entry.key and entry.bare and entry.children and holder and holder.key):
            return Style()
        column = self._column(entry.key.start)
        return Style(column - self._column(holder.key.start), self._margin(entry) - column)

    def set_scalar(self, node: Node, value: str) -> None:
        in_block = node.parent and node.parent.bare
        self.set_value(node, f": {inline(value) if in_block else quoted(value)}")

    def value_text(self, node: Node) -> str:
        """The source text of a key's value, from the colon on."""
        assert node.key
        return self.text[node.key.end : node.end]

    def set_value(self, node: Node, text: str) -> None:
        """Takes what `value_text` gives."""
        assert node.key
        if node.shape == "sequence" and node.bare:
            self.replace(node.key.end, node.key.end + len(":"), text)
            self.remove(node, node.children)
        else:
            self.replace(node.key.end, node.end, text)

    def fill(self, empty: Node, items: list[Any], style: Style) -> None:
        """Puts a list in the place of `[]` or null."""
        assert empty.key
        assert empty.parent
        if empty.parent.bare:
            self.set_value(empty, ":")
            column = self._column(empty.key.start) + style.dash
            self._insert_lines(self._line_end(empty.end), list(block(items, style, column)))
        else:
            self.set_value(empty, f": {self._flow(items, empty.parent)}")

    def insert(self, collection: Node, index: int, new: list[Any] | dict[str, Any], style: Style) -> None:
        """Adds items or keys before the child at that index. The collection is not empty."""
        children = collection.children
        if collection.bare:
            at = self._line_end(children[index - 1].end) if index else self._above_comments(children[0])
            *_, last = children[index - 1].walk()
            if self._is_end_without_newline(at) and self.text.startswith(("|", ">"), last.start):
                raise UserError(
                    f"line {last.line}: a line added after this text would change it: end the file with a newline"
                )
            self._insert_lines(at, list(block(new, style, self._margin(collection))))
            return
        gap = self._gap(collection)
        separator = f",{gap or ' '}"
        if isinstance(new, dict):
            entries = [f"{quoted(key)}: {self._flow(value, collection)}" for key, value in new.items()]
        else:
            entries = [self._flow(item, collection) for item in new]
        at = children[index - 1].end if index else _start(children[0])
        self.replace(at, at, separator + separator.join(entries) if index else separator.join(entries) + separator)

    def remove(self, collection: Node, unwanted: Collection[Node]) -> None:
        children = collection.children
        for is_unwanted, group in groupby(range(len(children)), key=lambda index: children[index] in unwanted):
            run = list(group)
            first, last = children[run[0]], children[run[-1]]
            if not is_unwanted:
                continue
            if collection.bare:
                for index in run:
                    self._remove_lines(self._first_line(children[index]), self._line_end(children[index].end))
            elif run[0]:
                self.replace(children[run[0] - 1].end, last.end, "")
            else:
                self.replace(_start(first), last.end if last is children[-1] else _start(children[run[-1] + 1]), "")

    def insert_before(self, node: Node, objects: list[Any], style: Style) -> None:
        """Adds objects before `node`: as items if it is in a List, otherwise as documents."""
        if node.parent:
            self.insert(node.parent, node.parent.children.index(node), objects, style)
        elif self.manifests.is_json:
            self.replace(node.start, node.start, "".join(self._flow(new, None) + self.newline for new in objects))
        elif (marker := self.manifests.documents[self._documents[node]].marker) is None:
            self._insert_lines(0, [line for new in objects for line in (*block(new, style), "---")])
        else:
            self._insert_lines(marker, [line for new in objects for line in ("---", *block(new, style))])

    def remove_objects(self, objects: set[Node]) -> None:
        for parent in {node.parent for node in objects if node.parent}:
            self.remove(parent, objects)
        documents = self.manifests.documents
        opens_file = bool(documents) and documents[0].marker is None
        for document in documents:
            root = document.root
            opens_file = opens_file and root in objects
            if root not in objects:
                continue
            end = self._line_end(root.end)
            if self.manifests.is_json:
                self.replace(root.start, root.end if self.text[root.end : end].strip() else end, "")
                continue
            if opens_file and (next_marker := _LONE_MARKER.match(self.text, end)):
                end = next_marker.end()
            self.replace(self._line_start(root.start) if document.marker is None else document.marker, end, "")

    def _insert_lines(self, at: int, lines: list[str]) -> None:
        text = self.newline.join(lines)
        self.replace(at, at, self.newline + text if self._is_end_without_newline(at) else text + self.newline)

    def _remove_lines(self, start: int, end: int) -> None:
        self._drop_final_newline |= self._is_end_without_newline(end)
        self.replace(start, end, "")

    def _is_end_without_newline(self, at: int) -> bool:
        return at == len(self.text) and not self.text.endswith(("\n", "\r"))

    def _flow(self, value: Any, inside: Node | None) -> str:
        gap = self._gap(inside) if inside else ""
        if not (inside and gap and self.manifests.is_json):
            return quoted(value)
        outer = self._column(inside.end - 1)
        return json.dumps(value, indent=gap.lstrip("\r\n")[outer:] or "  ").replace("\n", gap)

    def _gap(self, collection: Node) -> str:
        """The line break and indentation before a bracketed collection's children, if they begin lines."""
        start = _start(collection.children[0])
        before = self.text[max(start - 200, 0) : start]
        return found[0] if (found := re.search(r"(\r\n|\r|\n)[ \t]*\Z", before)) else ""

    def _margin(self, collection: Node) -> int:
        first = collection.children[0]
        if first.key:
            return self._column(first.key.start)
        line = self._first_line(first)
        return self.text.index("-", line) - line

    def _first_line(self, child: Node) -> int:
        """Where the line of its key or its dash begins."""
        at = self._line_start(_start(child))
        while at and not child.key and not _DASH.match(self.text, at):
            at = self._line_start(at - 1)
        return at

    def _above_comments(self, child: Node) -> int:
        at = self._first_line(child)
        while True:
            above = self._line_start(at - (2 if self.text.endswith("\r\n", 0, at) else 1))
            if not at or not self.text[above:at].lstrip().startswith("#"):
                return at
            at = above

    def _line_start(self, at: int) -> int:
        start = self.text.rfind("\n", 0, at) + 1
        return max(start, self.text.rfind("\r", start, at) + 1)

    def _line_end(self, at: int) -> int:
        """The position after the line break. A `|` scalar ends there already."""
        if self.text[at - 1] in "\r\n":
            return at
        return found.end() if (found := _BREAK.search(self.text, at)) else len(self.text)

    def _column(self, at: int) -> int:
        return at - self._line_start(at)


def _start(child: Node) -> int:
    return (child.key or child).start
