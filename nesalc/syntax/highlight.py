"""A Pygments lexer, registered as the entry point `nesal`."""

from typing import Any, ClassVar

from pygments.lexer import RegexLexer, bygroups, include, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from nesalc.syntax.words import ASCII_FORMS, BUILTIN_NAMES, RESERVED

_SIGNS = "".join(ASCII_FORMS)
_LETTER = rf"(?:\w|[^\x00-\x7f\s{_SIGNS}])"
_END = rf"(?!{_LETTER})"


class NesalLexer(RegexLexer):
    name = "NeSAL"
    aliases = ("nesal",)
    filenames = ("*.nesal",)

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (r'"[^"\n]*"', String),
            (r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?", Number),
            (rf"(def|property)(\s+)({_LETTER}+)", bygroups(Keyword, Whitespace, Name.Function)),
            (words(("true", "false"), suffix=_END), Keyword.Constant),
            (words(RESERVED, suffix=_END), Keyword),
            (r'(?:from|to|as)(?=\s*")', Keyword),
            (rf"record(?=\s+{_LETTER}+\s*\{{)|with(?=\s+{_LETTER}+\s*=(?!=))", Keyword),
            (rf"(:)(\s*)(real|int)(?=\s+(?:from|to){_END})", bygroups(Punctuation, Whitespace, Keyword.Type), "range"),
            (rf"(:)(\s*)(real|int|bool){_END}", bygroups(Punctuation, Whitespace, Keyword.Type)),
            (words(BUILTIN_NAMES, suffix=r"(?=\s*\()"), Name.Builtin),
            (rf"{_LETTER}+", Name),
            (rf"<->|<-|->|[<>=!]=|[-+*/@<>={_SIGNS}]", Operator),
            (r"[][(){},:.]", Punctuation),
        ],
        "range": [(rf"(?:from|to){_END}", Keyword), (r"[,}]", Punctuation, "#pop"), include("root")],
    }
