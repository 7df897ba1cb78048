"""Parses an HTTP response as its bytes arrive. A log has a chunk for each line, and none of them runs any Python."""

from http.client import HTTPMessage

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser


class ResponseParser:
    """The methods named `on_...` are called by httptools."""

    def __init__(self) -> None:
        self.status: int | None = None  # Set once all the headers have come.
        self.headers = HTTPMessage()
        self.ended = False  # The body is whole.
        self.malformed = False
        self._body: list[bytes] = []
        self.on_body = self._body.append
        self._parser = HttpResponseParser(self)

    @property
    def ends_with_the_connection(self) -> bool:
        return "Content-Length" not in self.headers and "Transfer-Encoding" not in self.headers

    def feed(self, data: bytes) -> bytes:
        """Returns the body's next bytes."""
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.malformed = True
        body = b"".join(self._body)
        self._body.clear()
        return body

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status is None:
            self.headers.set_raw(name.decode("latin-1"), value.decode("latin-1"))

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_message_complete(self) -> None:
        self.ended = True
