"""What every command shares: its options, its messages and its exit status."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from bitlens.edge.errors import BitlensError

Command = TypeVar("Command", bound=Callable[..., Any])
FOLDER = click.Path(file_okay=False, path_type=Path)
PATH = click.Path(path_type=Path)

# Control characters, and those that reorder a line, could drive a terminal or disguise a link.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

SOURCE_HELP = (
    "A SOURCE is a picture, a PDF, a video, a folder, a camera index, picamera, or a stream URL."
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON lines.")
output_option = click.option(
    "-o", "--output", type=FOLDER, required=True, help="The model folder to write."
)


def checked_by(check: Callable[[Any], object]) -> Callable[..., Any]:
    """An option's callback, for which a value that `check` refuses is wrong usage."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            check(value)
        except BitlensError as error:
            raise click.BadParameter(str(error)) from error
        return value

    return callback


def engine_option(command: Command) -> Command:
    from bitlens.edge.runtime.engines import engine_format

    return click.option(
        "--engine",
        default="onnx",
        callback=checked_by(engine_format),
        help="onnx, tflite, bits or qdq. A provider may follow, as in qdq:tensorrt.",
    )(command)


def model_options(command: Command) -> Command:
    """--model, --engine and --threads, as every pipeline's constructor takes them."""
    for option in (
        click.option("--threads", type=click.IntRange(1), default=1, help="CPU threads."),
        engine_option,
        click.option("--model", default="default", help="A shipped model or a model folder."),
    ):
        command = option(command)
    return command


def source_options(command: Command) -> Command:
    """What a command that runs a pipeline takes."""
    draw = click.option(
        "--draw", type=FOLDER, help="Save pictures with the results marked in this folder."
    )
    sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
    return sources(json_option(draw(model_options(command))))


def eval_options(command: Command) -> Command:
    """What a command that scores a pipeline takes."""
    draw = click.option(
        "--draw", type=FOLDER, help="Save a marked picture of each failure in this folder."
    )
    return click.argument("data", type=PATH)(json_option(draw(model_options(command))))


def printable(text: object) -> str:
    """A file's name or a code's text, made safe for a terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def print_json(record: object) -> None:
    """One line of UTF-8, whatever the console's encoding."""
    text = json.dumps(record, ensure_ascii=False)
    line = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"
    sys.stdout.buffer.write(line.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def print_error(error: object) -> None:
    over_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    click.echo(f"{over_progress_bar}error: {printable(error)}", err=True)


class Problems:
    """Reports bad inputs as they come, so that the batch goes on and then exits with status 1."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, error: BitlensError) -> None:
        self.count += 1
        print_error(error)

    def exit(self) -> None:
        sys.exit(1 if self.count else 0)


def report_model(folder: Path, problems: Problems) -> None:
    """The last words of a training command."""
    click.echo(f"wrote {printable(folder)}; use it with --model {printable(folder)}")
    if problems.count:
        click.echo(f"{problems.count} inputs were left out, as listed above", err=True)
