"""A client's children end with its test."""

import os
import select
import subprocess

from tests.harness import families


def test_a_grandchild_ends_too():
    script = "sleep 900 & echo started; wait"
    with families.start(["sh", "-c", script], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        output = os.dup(process.stdout.fileno())
    with open(output, "rb") as pipe:
        assert select.select([pipe], [], [], 60)[0], "something still holds the pipe"
        assert pipe.read() == b""
