"""The root command. Each package owns its commands, and they are imported only when called."""

import io
import os
import sys
import warnings
from typing import Any

import click

from bitlens import __version__
from bitlens.edge.cli.console import print_error
from bitlens.edge.errors import BitlensError, one_line
from bitlens.edge.tasks import TASKS, Lazy


class _LazyGroup(click.Group):
    def __init__(self, name: str, summary: str, entries: dict[str, "Lazy | _LazyGroup"]) -> None:
        super().__init__(
            name,
            help=summary,
            context_settings={"show_default": True, "help_option_names": ["-h", "--help"]},
        )
        self.summary, self._entries = summary, entries

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._entries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        entry = self._entries.get(cmd_name)
        return entry.load() if isinstance(entry, Lazy) else entry

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in self._entries.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BitlensError as error:
            print_error(error)
        except MemoryError:
            print_error("not enough memory")
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            print_error(f"{error.filename or 'output'}: {one_line(error)}")
        except KeyboardInterrupt:
            ctx.exit(130)
        raise SystemExit(1)


cli = _LazyGroup(
    "bitlens",
    "k-bit vision models for small boards.",
    {
        **{
            name: Lazy(f"edge.{name}.commands:{name}", task.pipeline.summary)
            for name, task in TASKS.items()
        },
        **{name: tool for task in TASKS.values() for name, tool in task.tools.items()},
        "train": _LazyGroup(
            "train",
            "Train or fine-tune a model, and export it.",
            {name: trainer for task in TASKS.values() for name, trainer in task.trainers.items()},
        ),
        "eval": _LazyGroup(
            "eval",
            "Measure accuracy on labelled data.",
            {
                name: Lazy(f"edge.{name}.commands:evaluate", task.evaluation)
                for name, task in TASKS.items()
            },
        ),
        "quantize": Lazy("quant.commands:quantize", "Quantize your own ONNX network.", "train"),
        "export": Lazy("export.commands:export", "Write a model in another format."),
        "phone": Lazy("export.bundles.web.commands:phone", "Try the scanner on a phone.", "export"),
        "info": Lazy("edge.cli.commands:info", "Show a model's parameters, bits, MACs and bytes."),
        "bench": Lazy("edge.cli.commands:bench", "Measure frames a second on this device."),
        "serve": Lazy("firmware_host.pictures.commands:serve", "Read pictures over HTTP.", "serve"),
        "gate": Lazy("firmware_host.commands:gate", "Run a parking barrier.", "gate"),
    },
)
click.version_option(__version__, prog_name="bitlens")(cli)


def main() -> None:
    # NumPy's BLAS starts a spinning thread for each core on import, and no pipeline needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pillow warns of large pictures and odd metadata. What matters of that becomes our own error.
    warnings.filterwarnings("ignore", module="PIL")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(prog_name="bitlens")


if __name__ == "__main__":
    main()
