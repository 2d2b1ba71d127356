"""What a real shell makes of a profile."""

import subprocess

AWKWARD_NAMES = ["past.0.key", "x:0", "a b", 'say "hi"', "$HOME `id` \\ ! *", "é"]


def words(text):
    printed = subprocess.run(
        ["sh", "-c", f"printf '%s\\0' {text}"], capture_output=True, check=True, encoding="utf-8"
    )
    return printed.stdout.split("\0")[:-1]
