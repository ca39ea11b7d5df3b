"""The host profiler."""

from typing import Self

from ricci._core import LayerTime, start_profiler, stop_profiler


class Profiler:
    """Measures the host's time in each layer of every call made inside `with`. Printing it gives a table."""

    def __init__(self) -> None:
        self.layers: dict[str, LayerTime] = {}
        self.overhead_seconds = 0.0
        """What measuring one passage adds to the layers around it."""

    def __enter__(self) -> Self:
        start_profiler()
        return self

    def __exit__(self, *_: object) -> None:
        layers, self.overhead_seconds = stop_profiler()
        self.layers = {times.layer: times for times in layers}

    def __str__(self) -> str:
        lines = [f"{'layer':10}{'count':>10}{'inclusive us':>16}{'self us':>16}{'median':>12}{'median self':>12}"]
        lines += [
            f"{name:10}{times.count:10}{1e6 * times.inclusive_seconds:16.1f}{1e6 * times.self_seconds:16.1f}"
            f"{1e6 * times.median_inclusive_seconds:12.2f}{1e6 * times.median_self_seconds:12.2f}"
            for name, times in self.layers.items()
        ]
        return "\n".join(lines)
