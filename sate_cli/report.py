"""`sate-gym report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sate_gym.core.errors import printable


def report(
    run: Annotated[Path, Argument(metavar="RUN_DIR", help="The --out of `sate-gym eval` or `sate-gym play`.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The page to write. RUN_DIR/report.html by default.")
    ] = None,
    pictures: Annotated[bool, Option(help="Leave the pictures out if they may not be passed on.")] = True,
    picture_width: Annotated[
        int | None, Option(metavar="N", help="In pixels. By default from 640 down to 384, the more there are.")
    ] = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="The run's data as `eval` takes it, if it has moved or is a py: source."),
    ] = None,
    videos: Annotated[
        Path | None, Option(metavar="DIR", help="SVAG: the videos, if they are not beside the annotations.")
    ] = None,
) -> None:
    """Write one offline HTML page with a run's figures and every episode."""
    from rich.filesize import decimal

    from sate_gym.runs.report import write_report

    path = write_report(
        run, out, pictures=pictures, picture_width=picture_width, data=data, videos=videos, progress=True
    )
    print(printable(f"Wrote {path} ({decimal(path.stat().st_size)}). Open it in a browser."))
