"""What people read: on a terminal of 80 by 24, in a pipe, and after a slip of the hand."""

import io
import shutil

import pytest
from rich.console import Console
from rich.text import Text

from fuzzer.campaign.progress import Progress
from fuzzer.cli.main import main
from fuzzer.reports.live import Screen
from fuzzer.reports.terminal import write
from fuzzer.store.store import Store
from tests.support import ROOT


def printed(act, *, terminal):
    file = io.StringIO()
    act(Console(file=file, force_terminal=terminal, width=80 if terminal else 200, height=24))
    return Text.from_ansi(file.getvalue()).plain.splitlines()


def test_a_terminal_gets_whole_words_paths_and_commands_and_a_pipe_whole_lines():
    path, command = "/a-long" * 13, "python -m fuzzer env add 0.19"
    line = f"how      {'overflowing ' * 10}{path} {'word ' * 12}{command}"
    rows = printed(lambda console: write(console, line, hang=9), terminal=True)
    assert " ".join(rows).split() == line.split()
    assert [row for row in rows if len(row) > 80] == [" " * 9 + path]
    assert rows[-1] == " " * 9 + command
    assert printed(lambda console: write(console, line), terminal=False) == [line]


def test_the_last_screen_of_a_night_has_its_counts_and_worst_findings():
    progress = Progress(Store(ROOT), 0.0, reducing=1)
    for id_ in progress.store.findings:
        progress.saw(id_, 1).new = True
    ids = [finding.id for finding, _ in progress.findings()]
    assert len(ids) > 24

    def summarise(console):
        Screen(console).summarise(progress)

    screen = "\n".join(printed(summarise, terminal=True)[-23:])
    shown = [id_ for id_ in ids if id_ in screen]
    assert shown and shown == ids[: len(shown)]
    assert f"and {len(ids) - len(shown)} more" in screen and f"{len(ids):,} new findings" in screen
    log = "\n".join(printed(summarise, terminal=False))
    assert all(id_ in log for id_ in ids)


@pytest.mark.parametrize(
    ("words", "hint", "command"),
    [
        ("--hour 3", "did you mean --hours?", "run"),
        ("list --jsn", "did you mean --json?", "list"),
        ("--out x list", "the command comes first", "run"),
        ("--hours 8h", "not a positive number", "run"),
        ("export", "--pytest", "export"),
    ],
)
def test_a_wrong_flag_gets_a_hint_and_its_own_commands_help(words, hint, command, capsys):
    with pytest.raises(SystemExit) as ended:
        main(words.split())
    error, advice = capsys.readouterr().err.splitlines()
    assert ended.value.code == 2 and hint in error
    assert advice == f"See: python -m fuzzer {command} --help"


def test_help_is_a_word_too_and_keeps_the_exit_statuses_apart(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["help", "replay"])
    assert ended.value.code == 0 and "\n\nExit status: 0 none fails" in capsys.readouterr().out


def test_words_in_the_wrong_place_get_a_hint(tmp_path, capsys):
    folder = next(iter(Store(ROOT).folders.values()))
    shutil.copytree(folder, tmp_path / "crashes" / folder.name)
    assert main(["mark", "fixed", folder.name, "--out", str(tmp_path)]) == 2
    assert "the status comes last" in capsys.readouterr().err
    assert main(["list", "--out", str(tmp_path / "crashes")]) == 0
    assert "the folder that holds crashes/" in capsys.readouterr().out
