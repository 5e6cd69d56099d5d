"""Compiles with many inputs. Each input is a digit, which the object shows as <NAME=DIGIT>."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

MACROS = """\
#define TEXT(value) #value
#define MARK(name, value) char mark_##name[] = "<" #name "=" TEXT(value) ">";
"""
# Only the compiler knows this number: a preprocessor's output does not change with it.
LINE = "char mark_line[] = {'<', 'l', 'i', 'n', 'e', '=', '0' + __builtin_LINE(), '>', 0};\n"
# Each compile reads the standard library's headers several times, and those of C++03 take a third of the time.
NVCC = "nvcc -std=c++03"


@dataclass
class Compile:
    command: str  # split at spaces
    files: dict[str, str]
    env: dict[str, str] = field(default_factory=dict)

    def write(self, folder: Path):
        """Changes only what differs, and leaves old times, as a checkout or an archive may."""
        for name, text in self.files.items():
            path = folder / name
            if not path.exists() or path.read_text() != text:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
                path.chmod(0o755)
                os.utime(path, (1e9, 1e9))


def marks(data: bytes):
    return sorted({mark.decode() for mark in re.findall(rb"<\w+=[\w./]+>", data)})


def shared_files(v):
    """The inputs that every kind of compile has."""
    files = {
        "macros.h": MACROS,
        "line.h": "\n" * v["line"] + LINE,
        "system/system.h": f"MARK(system, {v['system']})\n",
        "late/hidden.h": "MARK(hidden, 0)\n",
        "early/other.h": "",
        "late/nested/user.h": '#include "sibling.h"\n',
        "late/sibling.h": "MARK(sibling, 0)\n",
        **{f"path{digit}/path.h": f"MARK(path, {digit})\n" for digit in (0, 1)},
        "shared.h": """\
#include "macros.h"
#include "line.h"
#include <system.h>
#include <hidden.h>
#include <nested/user.h>
#include <path.h>
#if __has_include(<new/optional.h>)
MARK(optional, 1)
#else
MARK(optional, 0)
#endif
""",
    }
    # New files, which no earlier compile can have read.
    if v["hidden"]:
        files["early/hidden.h"] = "MARK(hidden, 1)\n"
    if v["sibling"]:
        files["late/nested/sibling.h"] = "MARK(sibling, 1)\n"
    if v["optional"]:
        files["late/new/optional.h"] = ""
    return files


def cpp(v):
    files = shared_files(v) | {
        "a.cpp": """\
#include "shared.h"
MARK(define, DEFINE) MARK(nested, NESTED) MARK(preprocessor, PREPROCESSOR)
asm(".data; .ascii \\"<assembler=\\"; .byte 48 + ASSEMBLER; .ascii \\">\\"; .text");
""",
        "outer.rsp": "-O1 @inner.rsp\n",
        "inner.rsp": f"-DNESTED={v['nested']}\n",
        "cpp.rsp": f"-DPREPROCESSOR={v['preprocessor']}\n",
        "as.rsp": f"--defsym ASSEMBLER={v['assembler']}\n",
    }
    options = f"-DDEFINE={v['define']} @outer.rsp -Wp,@cpp.rsp -Wa,@as.rsp -Iearly -Ilate -isystem system"
    return Compile(f"g++ {options} -c a.cpp -o out", files, {"CPATH": f"path{v['path']}"})


def cuda(v):
    files = shared_files(v) | {
        "k.cu": """\
#include "macros.h"
#ifndef __CUDA_ARCH__
#include "host.h"
#include "shared.h"
MARK(append, APPEND) MARK(nested, NESTED) MARK(forwarded, FORWARDED)
char mark_file[] = "<file=" __FILE__ ">";
#elif __CUDA_ARCH__ == 860
#include "one.h"
#endif
#ifndef GPU
#define GPU other
#endif
__device__ MARK(gpu, GPU)
""",
        "host.h": f"MARK(host, {v['host']})\n",
        "one.h": f"#define GPU {v['gpu']}\n",
        "outer.rsp": "--options-file inner.rsp\n",
        "inner.rsp": f"-DNESTED={v['nested']}\n",
        "host.rsp": f"-DFORWARDED={v['forwarded']}\n",
    }
    env = {
        "NVCC_APPEND_FLAGS": f"-DAPPEND={v['append']}",
        "CPATH": f"path{v['path']}",
    }
    targets = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_86,code=sm_86 --no-compress"
    options = "--options-file outer.rsp -Xcompiler=-O1,@host.rsp -Iearly -Ilate -isystem system"
    return Compile(f"{NVCC} {targets} {options} -c k.cu -o out", files, env)


INPUTS = {
    cpp: (
        "line",
        "system",
        "hidden",
        "sibling",
        "optional",
        "path",
        "define",
        "nested",
        "preprocessor",
        "assembler",
    ),
    cuda: ("line", "host", "gpu", "append", "nested", "forwarded"),
}
