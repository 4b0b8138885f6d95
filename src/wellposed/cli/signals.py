"""The commands `denoise` and `segment`. Importing this module loads nothing slow."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wellposed.cli.values import at_least, strength, strength_or_auto

_SHOWN = 60  # segments in the terminal


def add_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    denoise = command("denoise", "remove noise from an image or a column, and keep its edges")
    segment = command("segment", "cut an image or a column into constant pieces")
    for parser in (denoise, segment):
        add = parser.add_argument
        add("data", type=Path, metavar="DATA", help="an image, a TIFF stack or a table")
        add("--out", type=Path, metavar="FILE", help="the result (beside DATA)")
        add("--overwrite", action="store_true", help="replace the result and its picture")
        add = parser.add_argument_group("a table").add_argument
        add("--column", metavar="COLUMN", help="the signal, if several columns hold numbers")
        add("--by", metavar="COLUMN", help="treat each group, such as a chromosome, by itself")
        add("--order", metavar="COLUMN", help="positions or dates (the order of the rows)")
        add("--weights", metavar="COLUMN", help="inverse variances")
        add = parser.add_mutually_exclusive_group().add_argument
        add(
            "--alpha",
            type=strength_or_auto,
            default="auto",
            metavar="A",
            help="the strength (auto: chosen from the noise)",
        )
        add("--noise", type=strength, metavar="S", help="its standard deviation (estimated)")
        if parser is segment:
            add(
                "--jumps",
                type=at_least(0),
                metavar="K",
                help="the most jumps in a column or group",
            )
    denoise.add_argument("--device", metavar="NAME", help="where PyTorch is to work, such as cuda")
    denoise.add_argument("--anisotropic", action="store_true", help="favour edges along the axes")
    denoise.add_argument(
        "--tol", type=strength, default=1e-4, metavar="T", help="the gap over the objective (1e-4)"
    )
    segment.add_argument(
        "--loss",
        choices=["squared", "absolute"],
        default="squared",
        help="absolute resists outliers (squared)",
    )


def run(options: Namespace) -> None:
    from wellposed.atomic import replacing
    from wellposed.cli.terminal import say
    from wellposed.io.images import SUFFIXES
    from wellposed.io.results import check_files

    is_image = options.data.suffix.lower() in SUFFIXES
    if is_image and (options.column or options.by or options.order or options.weights):
        raise ValueError("--column, --by, --order and --weights are for tables")
    job = _ImageJob(options) if is_image else _ColumnJob(options)
    picture = job.out.with_name(f"{job.out.stem}-comparison.png")
    outputs, inputs = [job.out, picture], [options.data]
    check_files(outputs, inputs, options.overwrite)
    with replacing(job.out) as result, replacing(picture) as drawing:
        job.run(result, drawing)
        check_files(outputs, inputs, options.overwrite)  # again, since much time may have passed
    say(f"Result: {job.out}\nPicture: {picture}")


def _destination(options: Namespace, suffix: str) -> Path:
    ending = {"denoise": "denoised", "segment": "segmented"}[options.command]
    return options.out or options.data.with_name(f"{options.data.stem}-{ending}{suffix}")


def _fit(options: Namespace, signal: Any, alpha: float | str, **given: Any) -> Any:
    import wellposed as wp
    from wellposed.devices import Device, working_on

    given["noise"] = options.noise
    if options.command == "denoise":
        with working_on(options.device and Device.named(options.device)):
            return wp.denoise(
                signal, alpha, isotropic=not options.anisotropic, tol=options.tol, **given
            )
    return wp.segment(signal, alpha, n_jumps=options.jumps, loss=options.loss, **given)


def _announce(options: Namespace, fit: Any) -> str:
    """Say how the fit was made, and return a short form of that."""
    from wellposed.cli.terminal import say
    from wellposed.io.reading.names import counted

    jumps = getattr(options, "jumps", None)
    title = f"alpha = {fit.alpha:.4g}" if jumps is None else f"at most {counted(jumps, 'jump')}"
    basis = "" if fit.noise is None else f", for noise of standard deviation {fit.noise:.3g}"
    verdict = f"The relative duality gap is {fit.gap:.1g}."
    if fit.status == "heuristic":
        regions = counted(fit.labels.max() + 1, "region")
        verdict = f"A heuristic found {regions}; better ones may exist."
    elif fit.iterations == 0:
        verdict = "The result is exact."
    say(f"{title}{basis}. {verdict}")
    return title


class _ImageJob:
    def __init__(self, options: Namespace) -> None:
        from wellposed.io.images import read_image

        self.options, self.image = options, read_image(options.data)
        self.out = _destination(options, self.image.format)
        self.image.check_name(self.out)

    def run(self, result: Path, drawing: Path) -> None:
        import numpy as np

        from wellposed.inverse.signals import find_channel_axis
        from wellposed.report.comparison import draw_images, draw_lines

        options, signal = self.options, self.image.signal
        axis = find_channel_axis(self.image.channel_axis, signal.shape)
        if getattr(options, "jumps", None) is not None and signal.ndim > 1 + (axis is not None):
            raise ValueError("--jumps is for a column; give an image --alpha")
        fit = _fit(options, signal, options.alpha, channel_axis=axis)
        title = _announce(options, fit)
        self.image.write(result, self.out.suffix, fit.coef)
        before, after = (
            each[..., None] if axis is None else np.moveaxis(each, axis, -1)
            for each in (signal, fit.coef)
        )
        if before.ndim > 2:
            draw_images(drawing, before, after, title)
        else:
            channels = enumerate(zip(before.T, after.T), 1)
            draw_lines(drawing, {f"{number}": pair for number, pair in channels}, "value", title)


class _ColumnJob:
    def __init__(self, options: Namespace) -> None:
        from wellposed.io.columns import read_column

        self.options, self.out = options, _destination(options, ".csv")
        if self.out.suffix.lower() != ".csv":
            raise ValueError("--out must end in .csv for a table")
        roles = options.column, options.by, options.order, options.weights
        self.column = read_column(options.data, *roles)

    def _fit(self, rows: Any, alpha: float | str) -> Any:
        weights = None if self.column.weights is None else self.column.weights[rows]
        return _fit(self.options, self.column.values[rows], alpha, weights=weights)

    def run(self, result: Path, drawing: Path) -> None:
        import numpy as np

        from wellposed.cli.terminal import note
        from wellposed.report.comparison import draw_lines

        column, is_cut = self.column, self.options.command == "segment"
        for line in column.grid.notes:
            note(line)
        # All groups end to end set one alpha, since a short one tells little of its noise.
        whole = self._fit(np.concatenate(list(column.runs.values())), self.options.alpha)
        title = _announce(self.options, whole)
        alpha = "auto" if is_cut and self.options.jumps is not None else whole.alpha
        known = ~np.isnan(column.values) if column.weights is None else column.weights > 0
        if not known.all():
            note(f"{np.sum(~known):,} row(s) without a value or weight follow their neighbours.")
        levels, numbers = np.full((2, len(known)), np.nan)
        segments: list[tuple[str, np.ndarray]] = []
        for group, rows in column.runs.items():
            if known[rows].any():
                fit = whole if len(column.runs) == 1 else self._fit(rows, alpha)
                levels[rows] = fit.coef
                if is_cut:
                    numbers[rows] = len(segments) + 1 + fit.labels
                    segments += [(group, piece) for piece in np.split(rows, fit.jumps)]
        added = {f"{column.name} {'level' if is_cut else 'denoised'}": levels}
        column.write(result, added | ({f"{column.name} segment": numbers} if is_cut else {}))
        pairs = {group: (column.values[rows], levels[rows]) for group, rows in column.runs.items()}
        draw_lines(drawing, pairs, column.name, title)
        if is_cut:
            self._show(segments, levels, known)

    def _show(self, segments: list[tuple[str, Any]], levels: Any, known: Any) -> None:
        from wellposed.cli.terminal import printable, say, show_table
        from wellposed.io.reading.names import counted

        by, unit = self.options.by, self.options.order or "row"
        lines = [[by or "", f"first {unit}", f"last {unit}", "points", "level"]]
        for group, rows in segments[:_SHOWN]:
            ends = self.column.places(rows[[0, -1]])
            lines.append([group, *ends, f"{known[rows].sum():,}", f"{levels[rows[0]]:.6g}"])
        table = [list(map(printable, row[by is None :])) for row in lines]
        show_table(table[0], table[1:])
        if len(segments) > _SHOWN:
            say(f"The result holds {counted(len(segments) - _SHOWN, 'more segment')}.")
