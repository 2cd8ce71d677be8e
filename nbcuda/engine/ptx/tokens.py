"""The lexer, which splits PTX into tokens."""

import re

_TOKEN = re.compile(
    r"""
      (?P<skipped> //[^\n]* | /\*.*?\*/ | \n )
    | \.section \s [^{]* \{ [^}]* \}                  # A section of debug data is one token.
    | "(?:[^"\\]|\\.)*"
    | \d+ \. \d* (?:[eE][-+]?\d+)? | \d+ [eE] [-+]? \d+
    | \. \w+ (?: :: \w+ )*
    | [\w$%] [\w$]* (?: (?: \. | :: ) \w+ )*
    | \S
    """,
    re.VERBOSE | re.DOTALL,
)


class PtxSyntaxError(Exception):
    """The error for text that the parser cannot read as PTX."""


class Tokens:
    """A cursor over the tokens of a PTX text."""

    def __init__(self, text: str) -> None:
        self._tokens: list[tuple[str, int]] = []
        line = 1
        for match in _TOKEN.finditer(text):
            if not match["skipped"]:
                self._tokens.append((match[0], line))
            line += match[0].count("\n")
        self._tokens += [("", line)] * 2  # `peek` may look one token past the end.
        self._position = 0

    @property
    def line(self) -> int:
        return self._tokens[self._position][1]

    def peek(self, ahead: int = 0) -> str:
        """Returns a token without taking it, or the empty string at the end of the text."""
        return self._tokens[self._position + ahead][0]

    def take(self) -> str:
        if not (token := self.peek()):
            raise self.error("more text")
        self._position += 1
        return token

    def accept(self, token: str) -> bool:
        is_next = self._tokens[self._position][0] == token
        self._position += is_next
        return is_next

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(repr(token))

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        digits = self.peek().removesuffix("U")
        try:
            value = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
        except ValueError:
            raise self.error("an integer") from None
        self.take()
        return sign * value

    def rest_of_line(self, line: int) -> list[str]:
        tokens = []
        while self.peek() and self.line == line:
            tokens.append(self.take())
        return tokens

    def error(self, expected: str) -> PtxSyntaxError:
        return PtxSyntaxError(
            f"line {self.line} of the PTX: expected {expected}, not {self.peek()!r}"
        )
