"""Checking one property for the editor, in a process of its own."""

import asyncio
import contextlib
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from lsprotocol.types import MessageType


async def check_property(path: Path, name: str) -> tuple[MessageType, str]:
    """One line about the verdicts. Cancelling this ends the process."""
    # -P keeps the working directory, which is the user's project, off the module path.
    command = [sys.executable, "-P", "-m", "nesalc", "check", str(path.absolute()), f"--only={name}", "--format=json"]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    try:
        output, errors = await process.communicate()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
    try:
        results = json.loads(output)["results"]
    except ValueError:
        results = []
    if not results:
        reason = errors.decode(errors="replace").partition("\n")[0]
        return MessageType.Error, f"{name} could not be checked: {reason}"
    return _summary(name, results)


def _summary(name: str, results: list[dict[str, Any]]) -> tuple[MessageType, str]:
    counts = Counter("holds vacuously" if each["vacuous"] else each["verdict"] for each in results)
    kind = MessageType.Error if "violated" in counts else MessageType.Warning
    if len(results) == 1:
        text = next(iter(counts)) + (f" ({results[0]['reason']})" if results[0]["reason"] else "")
    else:
        text = ", ".join(f"{verdict} ({count} of {len(results)})" for verdict, count in counts.items())
    return MessageType.Info if set(counts) == {"holds"} else kind, f"{name}: {text}"
