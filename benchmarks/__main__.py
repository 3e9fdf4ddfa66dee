"""Runs the benchmarks named, or all of them, each in a process of its own."""

import subprocess
import sys

PARTS = (
    "manuals",
    "lists",
    "scoring",
    "shapes",
    "trees",
    "starting",
    "rate_plan",
    "exporting",
    "files",
    "impact",
    "term_tests",
    "serving",
)

failed = []
for part in sys.argv[1:] or PARTS:
    print(f"\n== {part}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{part}"]).returncode:
        failed.append(part)
sys.exit(f"failed or missed a target: {', '.join(failed)}" if failed else 0)
