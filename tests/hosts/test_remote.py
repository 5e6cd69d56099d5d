from pathlib import Path

import pytest

from provisioner.errors import FleetError
from provisioner.hosts.remote import command_line, shell_line


def test_arguments_stay_arguments_and_one_word_is_a_shell_line():
    assert (
        command_line(["echo", "$HOME; id"], Path("a b"), False) == "cd 'work/a b' || exit; echo '$HOME; id'"
    )
    assert command_line(["make && make test"], Path(), False) == "cd work || exit; make && make test"
    assert command_line(["cl", "a b.c"], Path("src"), True) == r'cd /d "C:\w\work\src" && cl "a b.c"'


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (["ctest", "-R", "a|b"], "ctest -R a^|b"),
        (["echo", "%PATH%", "a & b", ""], 'echo ^%PATH^% ^"a ^& b^" ""'),
        (["cl", '/DX="y"', "a>b"], r'cl /DX=\^"y\^" a^>b'),
        ([r"C:\Program Files (x86)\a.exe", "^"], r'"C:\Program Files (x86)\a.exe" ^^'),
        (["dir & echo %CD%"], "dir & echo %CD%"),
    ],
)
def test_cmd_takes_no_argument_for_its_own_syntax(command, line):
    assert shell_line(command, windows=True) == line


def test_a_line_break_is_refused_on_windows():
    with pytest.raises(FleetError, match="line break"):
        shell_line(["python", "-c", "a\nb"], windows=True)


def test_a_command_starts_in_the_real_folder_on_windows_too():
    assert command_line(["cl"], Path("src"), True, r"C:\w\runner") == r'cd /d "C:\w\runner\src" && cl'
