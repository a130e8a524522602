"""The `bitlens gate` commands for logins and lists."""

import time
from contextlib import closing
from pathlib import Path

import click

from bitlens.edge.cli.console import PATH, print_error, printable
from bitlens.edge.errors import InputError
from bitlens.edge.files import write_atomically
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.model import Model
from bitlens.firmware_host.access import audit
from bitlens.firmware_host.access.accounts import ROLES, Accounts
from bitlens.firmware_host.access.changes import Change, tally
from bitlens.firmware_host.access.entries import LISTS, Entry
from bitlens.firmware_host.access.importing.importer import Importer, Upload, collector_paused
from bitlens.firmware_host.access.importing.plan import Mode, Plan
from bitlens.firmware_host.access.importing.sheets import MAX_BYTES
from bitlens.firmware_host.access.lists import AccessLists
from bitlens.firmware_host.arguments import config_argument
from bitlens.firmware_host.config import Config
from bitlens.firmware_host.database import StorageError
from bitlens.firmware_host.faults import Faults
from bitlens.firmware_host.language.problems import Problem
from bitlens.firmware_host.records.events import Action
from bitlens.firmware_host.records.store import Store
from bitlens.firmware_host.spreadsheets import Format, write_table

_SLOW_BYTES = 500_000  # a larger file takes long enough for a word on what is happening
role_option = click.option(
    "--role", type=click.Choice(ROLES), help="[default: unchanged, or guard]"
)


def _note(config: Config, action: str, detail: str) -> None:
    """Trouble with the records must not keep anyone from the lists, so it is only a warning."""
    try:
        with closing(Store(config.site.data)) as store:
            store.add_action(Action(time.time(), audit.command_actor(), action, detail))
    except StorageError as error:
        click.echo(f"warning: done, but not recorded: {printable(error)}", err=True)


def _note_login(config: Config, action: str, name: str) -> None:
    _note(config, action, audit.login_detail(name, Accounts(config.site.data).role_of(name)))


@click.command()
@config_argument
@click.argument("name")
@role_option
@click.option("--ask", is_flag=True, help="Type a password, instead of getting a random one.")
def password(config: Config, name: str, role: str | None, ask: bool) -> None:
    """Add a login or reset its password, which ends its sessions."""
    chosen = click.prompt("Password", hide_input=True, confirmation_prompt=True) if ask else None
    made = Accounts(config.site.data).set_password(name, role, chosen)
    click.echo("Saved." if ask else made)
    _note_login(config, "set_password", name)


@click.command()
@config_argument
@click.argument("name")
@role_option
def token(config: Config, name: str, role: str | None) -> None:
    """Print a new API token for NAME, in place of any earlier one."""
    click.echo(Accounts(config.site.data).set_token(name, role))
    _note_login(config, "set_token", name)


@click.command()
@config_argument
@click.argument("name")
def revoke(config: Config, name: str) -> None:
    """Remove an account, with its password and token."""
    role = Accounts(config.site.data).remove(name)
    _note(config, "remove_login", audit.login_detail(name, role))


def _lists(config: Config) -> closing[AccessLists]:
    config.site.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    return closing(AccessLists(config.site.data, Faults()))


def _name_of(file: Path) -> str:
    return printable(click.format_filename(file.name))


@click.command("import")
@config_argument
@click.argument("file", type=PATH)
@click.option("--list", "chosen_list", type=click.Choice(LISTS), help="For rows that name none.")
@click.option("--replace", is_flag=True, help="Make each list that the file has rows for equal it.")
@click.option("--sync", is_flag=True, help="Make all three lists equal the file.")
@click.option(
    "--answer",
    "answers",
    multiple=True,
    metavar="KEY=CHOICE",
    help="Say what a column, value or title means. An import that needs this prints the keys.",
)
@click.option("--dry-run", is_flag=True, help="Print every change, and make none.")
@collector_paused()
def import_list(
    config: Config,
    file: Path,
    chosen_list: str | None,
    replace: bool,
    sync: bool,
    answers: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Import a CSV file or a workbook, whole or not at all. A running gate takes it up at once."""
    with file.open("rb") as opened:
        content = opened.read(MAX_BYTES + 1)
    mode: Mode = "sync" if sync else "replace" if replace else "merge"
    name = _name_of(file) if file.is_file() else ""  # a pipe's name says nothing
    region = Region.of(Model(config.reader.model, "plates"))
    is_slow = len(content) > _SLOW_BYTES
    with _lists(config) as lists:
        try:
            _report_stage(f"Reading {name}…", is_slow)
            importer = Importer(Upload(content, name, mode, chosen_list, answers), lists, region)
            _report_stage("Comparing it with the lists…", is_slow)
            plan = importer.preview() if dry_run else importer.apply()
        except Problem as problem:
            raise InputError(f"{file}: {problem}") from None
    _require_ready(plan, file)
    if dry_run:
        for change in plan.changes:
            click.echo(printable(audit.worded_change(change.described(), "en")))
    else:
        _note(config, audit.IMPORT_ACTIONS[mode], audit.import_detail(name, plan.changes))
    click.echo(f"{'Would import' if dry_run else 'Imported'} {plan.entries:,} entries.")
    _print_counts(plan.changes)
    for notice in plan.notices:
        click.echo(printable(notice))


def _report_stage(text: str, is_slow: bool) -> None:
    if is_slow:
        click.echo(text, err=True)


def _require_ready(plan: Plan, file: Path) -> None:
    for question in plan.interview.unanswered:
        print_error(f"{file}: {question.explained('--answer ')}")
    for row in plan.bad_rows:
        print_error(f"{file}: {row}")
    if not plan.is_ready:
        raise InputError(f"{file}: nothing was imported")


def _print_counts(changes: list[Change]) -> None:
    click.echo("\n".join(audit.worded_counts(tally(changes), "en")) or "Nothing differs.")


@click.command("undo-import")
@config_argument
@collector_paused()
def undo_import(config: Config) -> None:
    """Take back the last import. Entries that were edited since then stay as they are."""
    with _lists(config) as lists:
        last = lists.last_import() or {}
        changes, left = lists.undo_import(last.get("id"))
    _note(config, "undo_import", audit.import_detail(last["name"], changes))
    _print_counts(changes)
    if left:
        click.echo(Problem("notice_not_undone", count=left))


@click.command("export")
@config_argument
@click.argument("file", type=PATH)
def export_list(config: Config, file: Path) -> None:
    """Write all the lists as one CSV file, or as a workbook if FILE ends in .xlsx."""
    with _lists(config) as lists:
        entries = lists.all_entries()
    if not entries and file.exists():
        raise InputError(f"{file}: left as it is, because the lists are empty")
    file_format: Format = "xlsx" if file.suffix.lower() == ".xlsx" else "csv"
    write_atomically(file, write_table(Entry._fields, entries, file_format), 0o600)
    _note(config, "export_list", audit.export_detail(_name_of(file), len(entries)))


COMMANDS = (password, token, revoke, import_list, undo_import, export_list)
