"""Draws a PNG contact sheet of samples, each with its labels and captions."""

import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, MaxNLocator

from rootlast_worker.commands.show.thumbnail import Thumbnail
from rootlast_worker.display import truncate_text
from rootlast_worker.errors import UserError
from rootlast_worker.plugins.caption import format_with_unit, get_declared_quantities

BACKGROUND_COLOR, TEXT_COLOR, MUTED_COLOR, ACCENT_COLOR = "#11131a", "#eceff4", "#98a0b3", "#5eead4"
STYLE: dict[Any, Any] = {
    # Labels are user text: disable math parsing of `$`, regardless of matplotlibrc.
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": TEXT_COLOR,
    "font.size": 8,
    "axes.facecolor": BACKGROUND_COLOR,
    "axes.edgecolor": "#3b4252",
    "xtick.color": MUTED_COLOR,
    "ytick.color": MUTED_COLOR,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
}

# In inches.
PLOT_WIDTH, PLOT_HEIGHT, GUTTER, MARGIN, HEADER_HEIGHT = 3.3, 2.1, 0.75, 0.3, 0.85
TITLE_HEIGHT, TICKS_HEIGHT, LINE_HEIGHT = 0.35, 0.3, 0.155
LINE_CHARACTERS = 56
LABEL_LINES = CAPTION_LINES = 4


def draw_sheet(
    response: Mapping[str, Any],
    thumbnails: Sequence[Thumbnail],
    labels: Sequence[Mapping[str, Any]],
    path: str,
) -> None:
    samples = response["samples"]
    footers = [_format_footer(sample, labels[sample["index"]]) for sample in samples]
    column_count = min(max(len(samples), 1), max(3, math.ceil(math.sqrt(len(samples)))))
    cell_width = PLOT_WIDTH + GUTTER
    cell_height = (
        TITLE_HEIGHT
        + PLOT_HEIGHT
        + TICKS_HEIGHT
        + LINE_HEIGHT * (1 + max(map(len, footers), default=0))
    )
    width = column_count * cell_width + MARGIN
    height = HEADER_HEIGHT + math.ceil(len(samples) / column_count) * cell_height

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), dpi=130)

        def draw_text(x: float, y: float, text: str, **style: Any) -> None:
            printable = "".join(character if character.isprintable() else " " for character in text)
            figure.text(x / width, 1 - y / height, printable, **style)

        draw_text(
            GUTTER,
            0.45,
            truncate_text(response["dataset_id"], 24 * column_count),
            size=15,
            weight="bold",
        )
        subtitle = f"The first {len(samples)} of {response['record_count']:,} records"
        draw_text(GUTTER, 0.7, subtitle, size=9, color=MUTED_COLOR)
        for index, thumbnail in enumerate(thumbnails):
            row, column = divmod(index, column_count)
            left, top = (
                GUTTER + column * cell_width,
                HEADER_HEIGHT + row * cell_height + TITLE_HEIGHT,
            )
            bottom = top + PLOT_HEIGHT
            box = (left / width, 1 - bottom / height, PLOT_WIDTH / width, PLOT_HEIGHT / height)
            _plot_thumbnail(figure.add_axes(box), thumbnail, get_declared_quantities(labels[index]))
            title = labels[index].get("modulation")
            title = title if isinstance(title, str) else samples[index]["id"]
            draw_text(left, top - 0.08, truncate_text(title, 22), size=10, weight="bold")
            source_label = f"{truncate_text(thumbnail.field, 14)}  #{index}"
            draw_text(left + PLOT_WIDTH, top - 0.08, source_label, color=MUTED_COLOR, ha="right")
            for line_number, (line, color) in enumerate(footers[index], 1):
                draw_text(
                    left,
                    bottom + TICKS_HEIGHT + LINE_HEIGHT * (line_number - 0.3),
                    line,
                    color=color,
                )
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path, format="png", facecolor=BACKGROUND_COLOR)
        except OSError as error:
            raise UserError(f"Could not write {path}: {error}") from error


def _plot_thumbnail(axes: Axes, thumbnail: Thumbnail, declared: Mapping[str, Any]) -> None:
    if thumbnail.kind == "curve":
        axes.plot(
            thumbnail.data,
            color=ACCENT_COLOR,
            linewidth=0.8,
            marker="." if len(thumbnail.data) < 50 else "",
        )
        return
    style: dict[str, Any] = {"cmap": "magma", "aspect": "auto", "vmin": 0, "vmax": 255}
    if thumbnail.time_s is None or thumbnail.frequency_hz is None:
        axes.imshow(thumbnail.data, **style)
        axes.set(xticks=[], yticks=[])
        return
    axes.imshow(thumbnail.data, extent=(*thumbnail.time_s, *thumbnail.frequency_hz), **style)
    axes.set_autoscale_on(False)
    for axis, unit in ((axes.xaxis, "s"), (axes.yaxis, "Hz")):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(EngFormatter(unit, usetex=False, useMathText=False))
    match declared:
        case {
            "time_interval_s": (start, end),
            "frequency_offset_hz": centre,
            "occupied_bandwidth_hz": bandwidth,
        }:
            corner = (start, centre - bandwidth / 2)
            axes.add_patch(
                Rectangle(corner, end - start, bandwidth, fill=False, color=ACCENT_COLOR)
            )


def _format_footer(sample: Mapping[str, Any], labels: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns the text lines below a sample, each with its color."""
    declared = get_declared_quantities(labels)
    phrases = [
        f"{name[:-3].upper()} {declared[name]:z.1f} dB"
        for name in ("snr_db", "sinr_db")
        if name in declared
    ]
    if {"frequency_offset_hz", "occupied_bandwidth_hz"} <= declared.keys():
        bandwidth, offset = (
            format_with_unit(declared[name], "Hz")
            for name in ("occupied_bandwidth_hz", "frequency_offset_hz")
        )
        phrases.append(f"{bandwidth} at {offset}")
    else:
        phrases = [
            f"{label['name']}: {truncate_text(label['text'], 40)}" for label in sample["labels"]
        ]
    lines = [(line, TEXT_COLOR) for line in _wrap_text(" · ".join(phrases), LABEL_LINES)]
    for caption in sample["captions"][:2]:
        text = f"{caption['name']}: {caption['text']}"
        lines += [(line, MUTED_COLOR) for line in _wrap_text(text, CAPTION_LINES)]
    return lines


def _wrap_text(text: str, max_lines: int) -> list[str]:
    return textwrap.wrap(text, LINE_CHARACTERS, max_lines=max_lines, placeholder=" …")
