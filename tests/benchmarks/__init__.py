"""Measurements on suites with known verdicts, for docs/performance.md."""
