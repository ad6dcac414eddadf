"""Random properties of small networks that lean towards the hard cases: ties, thin regions and extreme scales."""

from dataclasses import dataclass, replace
from fractions import Fraction

from tests.support.oracle import TRUE, ExactOracle, Meaning, SampledOracle, Triple
from tests.support.random_networks import RandomNetworks, as_onnx

_INFIX = {"+", "-", "*", "<", "<=", ">", ">=", "==", "!=", "and", "or", "->", "<->"}
# A threshold's distance from the exact optimum, as a share of it.
_OFFSETS = [0, 0, *(sign * Fraction(1, 10**digits) for sign in (1, -1) for digits in (0, 1, 1, 3, 6, 9, 14)), 1, 3]
# The engine has other searches for inputs of more than 8 and of more than 24 elements.
_WIDTHS = [1, 1, 2, 2, 2, 3, 3, 4, 4, 9, 12, 25, 25]
_EFFORT = 400_000  # In z3's own units of work, so that a seed gives the same query on every machine.
_SAMPLES = 24


@dataclass(frozen=True)
class Case:
    triple: Triple
    oracle: ExactOracle | SampledOracle

    def violated_at(self, point):
        """Whether the inputs, given by name as lists of fractions, are a counterexample."""
        return Meaning(self.triple, point).violation(self.triple.goal)

    @property
    def program(self):
        triple = self.triple
        postcondition = triple.goal if triple.premise == TRUE else ("->", triple.premise, triple.goal)
        lines = [
            *(f'network {name} = "{name}.onnx"' for name in triple.networks),
            "const slack = 0  # Other values give the query's siblings.",
            f"property p({', '.join(f'{name}: real[{size}]' for name, size in triple.inputs.items())}):",
            f"  {{ {render(triple.precondition)} }}",
            *(f"  {result} <- {network}({render(argument)})" for result, network, argument in triple.calls),
            f"  {{ {render(postcondition)} }}",
        ]
        return "\n".join(lines) + "\n"

    def write(self, folder):
        """Write the networks and the program, and return the program's path."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, steps in self.triple.networks.items():
            (folder / f"{name}.onnx").write_bytes(as_onnx(steps).SerializeToString())
        (folder / "query.nesal").write_text(self.program)
        return folder / "query.nesal"


def render(expression):
    match expression:
        case ("true",):
            return "true"
        case ("name", name):
            return name
        case ("numbers", value):
            return f"({Fraction(value)})"
        case ("threshold", value):
            return f"({value} + slack)"
        case ("numbers", *values):
            return f"[{', '.join(str(Fraction(value)) for value in values)}]"
        case ("index", operand, position):
            return f"{render(operand)}[{position}]"
        case ("if", condition, then, otherwise):
            return f"(if {render(condition)} then {render(then)} else {render(otherwise)})"
        case ("not", operand):
            return f"(not {render(operand)})"
        case (name, left, right) if name in _INFIX:
            return f"({render(left)} {name} {render(right)})"
        case (name, operand):
            return f"{name}({render(operand)})"


def random_case(seed):
    return _Generator(seed).case()


def _name(name):
    return "name", name


def _numbers(*values):
    return "numbers", *values


class _Generator(RandomNetworks):
    def __init__(self, seed):
        super().__init__(seed)
        self.width, self.classes = self.choice(_WIDTHS), self.choice([1, 2, 2, 3])
        self.unit = Fraction(10) ** self.choice([0] * 8 + [-6, -3, 3, 6])  # The scale of the inputs.
        self.lower, self.upper = self.corners()

    def number(self):
        return Fraction(self.randint(-6, 6), self.choice([1, 2] if self.whole else [1, 2, 3, 4, 10]))

    def corners(self):
        lower = [self.number() * self.unit for _ in range(self.width)]
        widths = [0] if self.chance(0.08) else [0, Fraction(1, 10**7), Fraction(1, 10), 1, 1, 2, 3, 5, 8]
        return lower, [each + self.choice(widths) * self.unit for each in lower]

    def box(self, x, lower, upper):
        below, above = ("<" if self.chance(0.06) else "<=" for _ in range(2))
        return "and", (below, _numbers(*lower), x), (above, x, _numbers(*upper))

    def point(self):
        """In the main box, and often on its boundary."""
        shares = [self.choice([0, 1, Fraction(self.randint(1, 31), 32)]) for _ in self.lower]
        return [low + share * (high - low) for low, high, share in zip(self.lower, self.upper, shares, strict=True)]

    def region(self, x):
        box, centre = self.box(x, self.lower, self.upper), _numbers(*self.lower)
        radius = _numbers(abs(self.number()) * self.unit)
        regions = [
            (12, box),
            (2, ("<=", ("norm_inf", ("-", x, centre)), radius)),
            (self.width <= 4, ("<=", ("norm_1", ("-", x, centre)), radius)),
            (1, ("or", box, self.box(x, *self.corners()))),
            (1, ("and", box, (self.choice(["<", "<=", "=="]), ("sum", x), radius))),
            (1, (">=", x, centre)),
            (1, TRUE),
        ]
        weights, choices = zip(*regions, strict=True)
        return self.choices(choices, weights)[0]

    def relation(self, x, z):
        """How a second input depends on the first."""
        step = _numbers(abs(self.number()) * self.unit / self.choice([1, 100]))
        return self.choice(
            [
                ("<=", ("norm_inf", ("-", x, z)), step),
                ("and", ("<=", x, z), ("<=", z, ("+", x, step))),
                ("and", self.box(z, self.lower, self.upper), ("==", ("index", x, 0), ("index", z, 0))),
                ("==", z, x),
            ]
        )

    def frame(self):
        """The networks, inputs, precondition and calls. The results are `y` and, unless there is one call, `w`."""
        x, z, first = _name("x"), _name("z"), self.network(self.width, self.classes)
        single = Triple({"f": first}, {"x": self.width}, self.region(x), (("y", "f", x),))
        match self.choice(["single", "single", "pair", "twins", "twins", "related", "shifted", "composed"]):
            case "pair":
                second, call = self.network(self.width, self.classes), ("w", "g", x)
            case "twins":
                second, call = self.perturbed(first), ("w", "g", x)
            case "composed":
                second, call = self.network(self.classes, self.classes), ("w", "g", _name("y"))
            case "shifted":
                shift = _numbers(*(self.number() * self.unit / 10 for _ in range(self.width)))
                return replace(single, calls=(*single.calls, ("w", "f", ("+", x, shift))))
            case "related":
                precondition = ("and", single.precondition, self.relation(x, z))
                inputs = {"x": self.width, "z": self.width}
                return Triple(single.networks, inputs, precondition, (*single.calls, ("w", "f", z)))
            case _:
                return single
        return replace(single, networks={"f": first, "g": second}, calls=(*single.calls, call))

    def vector(self, results):
        if len(results) == 2 and self.chance(0.6):
            return "-", *results
        vector = self.choice(results)
        return (self.choice(["abs", "relu"]), vector) if self.chance(0.15) else vector

    def scalar(self, results, depth=1):
        match self.choice(["element"] * 4 + ["reduction"] * 3 + ["sum", "input", "if"] * depth):
            case "element":
                return "index", self.vector(results), self.randrange(self.classes)
            case "reduction":
                return self.choice(["sum", "max", "min", "norm_inf", "norm_1"]), self.vector(results)
            case "sum":
                return "+", self.scalar(results, 0), ("*", _numbers(self.number()), self.scalar(results, 0))
            case "input":
                return "-", self.scalar(results, 0), ("index", _name("x"), self.randrange(self.width))
        return "if", self.formula(results, 0), self.scalar(results, 0), self.scalar(results, 0)

    def formula(self, results, depth=1):
        match self.choice(["scalars", "vector", "class"] + ["junction", "junction", "not"] * depth):
            case "scalars":
                other = self.scalar(results, 0) if self.chance(0.4) else _numbers(self.number())
                return self.choice(["<", "<=", ">", ">=", "<=", ">=", "==", "!="]), self.scalar(results, 0), other
            case "vector":
                return self.choice(["<", "<=", ">", ">="]), self.vector(results), _numbers(self.number())
            case "class":
                extreme = self.choice(["argmax", "argmax", "argmin"])
                other = (extreme, results[-1]) if len(results) == 2 else _numbers(self.randrange(self.classes))
                return self.choice(["==", "==", "!="]), (extreme, results[0]), other
            case "not":
                return "not", self.formula(results, 0)
        return self.choice(["and", "or", "<->"]), self.formula(results, 0), self.formula(results, 0)

    def bound(self, results, oracle):
        """A threshold at or near the exact optimum."""
        scalar = self.scalar(results)
        optimum = oracle.supremum(scalar)
        threshold = self.number() if optimum is None else optimum + self.choice(_OFFSETS) * (abs(optimum) or 1)
        if self.chance(0.3):
            threshold = Fraction(float(threshold))
        return self.choice(["<", "<=", "<="]), scalar, ("threshold", threshold)

    def oracle(self, triple):
        if not triple.is_curved:
            return ExactOracle(triple, _EFFORT)
        return SampledOracle(triple, [dict.fromkeys(triple.inputs, self.point()) for _ in range(_SAMPLES)])

    def case(self):
        triple = self.frame()
        results = [_name(result) for result, _, _ in triple.calls]
        if self.chance(0.25):
            triple = replace(triple, premise=self.formula(results))
        oracle = self.oracle(triple)
        goal = self.bound(results, oracle) if self.chance(0.7) else self.formula(results)
        if self.chance(0.2):
            goal = self.choice([("or", goal, self.formula(results, 0)), ("and", goal, self.bound(results, oracle))])
        return Case(replace(triple, goal=goal), oracle)
