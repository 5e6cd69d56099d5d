"""Writes a line to the consoles of some processes: `python windows_consoles.py TEXT PID...`.

A program of its own, since a process has one console at a time. msg.exe does not reach an SSH session.
"""

import ctypes
import sys
from contextlib import suppress

assert sys.platform == "win32"


def main(text: str, processes: list[int]) -> None:
    kernel, reached = ctypes.WinDLL("kernel32"), set[int]()
    for process in processes:
        kernel.FreeConsole()
        if process in reached or not kernel.AttachConsole(process):
            continue
        sharing = (ctypes.c_uint32 * 1024)()
        reached.update(sharing[: kernel.GetConsoleProcessList(sharing, len(sharing))])
        with suppress(OSError), open("CONOUT$", "w", encoding="utf-8") as console:  # noqa: PTH123 (a device)
            console.write(f"\n{text}\n")


if __name__ == "__main__":
    main(sys.argv[1], [int(each) for each in sys.argv[2:]])
