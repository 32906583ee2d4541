"""What the suites' command lines have in common."""

import argparse
import os
import re

# Those that this process may use, which in a container are fewer than the machine's.
CORES = len(os.sched_getaffinity(0))


def regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None
