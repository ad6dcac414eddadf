"""The language's vocabulary, for tools that do not load the grammar. A test holds the two together."""

DECLARATION_KEYWORDS = ("import", "network", "data", "const", "def", "property")
RESERVED = (*DECLARATION_KEYWORDS, "let", "for", "in", "if", "then", "else", "and", "or", "not", "true", "false")
SOFT_KEYWORDS = ("from", "to", "as", "real", "int", "bool", "record", "with")
ASCII_FORMS = {"←": "<-", "→": "->", "↔": "<->", "∧": "and", "∨": "or", "¬": "not", "≤": "<=", "≥": ">=", "≠": "!="}
BUILTIN_NAMES = (
    *("abs", "relu", "sum", "max", "min", "argmax", "argmin"),
    *("len", "range", "concat", "reshape", "merge", "all", "any", "iterate", "scan"),
    *("sqrt", "exp", "log", "sin", "cos", "tanh", "sigmoid", "softsign", "floor", "round", "sign", "softmax"),
)
