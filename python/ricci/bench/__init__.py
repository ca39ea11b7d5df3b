"""Checks and times workloads, beside the frameworks that could run them instead. See docs/benchmark.md."""
