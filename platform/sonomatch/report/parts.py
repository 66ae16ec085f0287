"""Building a report's parts. Encoding their figures is most of the work, so it has all cores."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import Parallel, cpu_count, delayed
from matplotlib.figure import Figure

from sonomatch.progress import say, track
from sonomatch.report.assets import FORMATS
from sonomatch.report.blocks import Block, Chart, Text, leaves
from sonomatch.report.canvas import compose, encode
from sonomatch.report.library import DAMAGE, describe_damage

Part = Callable[[], Sequence[Block]]
MOST_PROCESSES = 6  # One process composes the figures, and cannot keep more of them busy.


def build_parts(
    chapters: Sequence[tuple[str, Sequence[Part]]], column_mm: float
) -> list[list[Block]]:
    """The blocks of each (title, parts), with their charts encoded in all `FORMATS`."""
    parts = [(index, part) for index, (_, own) in enumerate(chapters) for part in own]
    blocks: dict[int, Sequence[Block]] = {}
    charts: list[tuple[int, Chart]] = []

    def leave_out(place: int, error: Exception) -> None:
        """Why it failed goes to the terminal, as it may hold an id."""
        say(f"Left out a part of “{chapters[parts[place][0]][0]}”: {describe_damage(error)}")
        blocks[place] = [
            Text("A part is left out here, since a run's files are damaged.", "warning")
        ]

    def encode_or_error(figure: Figure) -> list[bytes] | Exception:
        """Sent by value, so that a worker imports matplotlib and not the whole report."""
        try:
            return encode(figure, FORMATS, column_mm)
        except DAMAGE as error:
            return error

    def jobs() -> Iterator[Any]:
        for place, (_, part) in enumerate(track(parts, "Report")):
            try:
                blocks[place] = part()
                for chart in (each for each in leaves(blocks[place]) if isinstance(each, Chart)):
                    figure = compose(chart.drawing, chart.marks, column_mm)
                    charts.append((place, chart))
                    yield delayed(encode_or_error)(figure)
            except DAMAGE as error:
                leave_out(place, error)

    encoded = Parallel(
        min(cpu_count(), MOST_PROCESSES),
        return_as="generator",
        pre_dispatch="all",
        batch_size=1,
        max_nbytes=None,
    )(jobs())
    for number, files in enumerate(track(encoded, "Figures", total=len(charts))):
        place, chart = charts[number]
        if isinstance(files, Exception):
            leave_out(place, files)
        else:
            chart.files.update(zip(FORMATS, files, strict=True))
    built: list[list[Block]] = [[] for _ in chapters]
    for place, (index, _) in enumerate(parts):
        built[index] += blocks[place]
    return built
