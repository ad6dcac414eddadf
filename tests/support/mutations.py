"""Seeded damage to text, for fuzzing parsers."""

import random
import re


def mutations(text, fragments, count, seed=0):
    """Copies of the text, each with a few tokens dropped, repeated or replaced, or with its end cut off."""
    generator, tokens = random.Random(seed), re.findall(r"[\w.\-]+|\s+|.", text)
    for _ in range(count):
        changed = list(tokens)
        for _ in range(generator.randint(1, 3)):
            start = generator.randrange(len(changed) + 1)
            length = generator.choices([0, 1, 5, len(changed)], [5, 10, 2, 1])[0]
            changed[start : start + length] = generator.choice(
                [[], *([generator.choice(s)] for s in (tokens, fragments))]
            )
        yield "".join(changed)
