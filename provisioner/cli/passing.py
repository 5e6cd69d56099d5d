"""What the commands share that pass a command on: `try`, `run` and `ssh`."""

import shlex
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

Include = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH", help="Copy this untracked file although it may hold a secret. It can have *."
    ),
]
History = Annotated[bool, typer.Option(help="Give the copy git's branches and tags, with their history.")]


class PassesCommand(TyperCommand):
    """Its arguments are a name and then `command`, none of whose flags may be taken for ours."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = args[: args.index("--")] if "--" in args else args
        start = len(own) - len(self._from_first_argument(ctx, self._from_first_argument(ctx, own)[1:]))
        command = args[start:]
        if start < len(own) and any(word.startswith("-") for word in command) and not ctx.resilient_parsing:
            ctx.fail(
                "It is not clear which flags are the command's. Put fleet's own first, and then --: "
                f"{ctx.command_path} {shlex.join([*args[:start], '--', *command])}"
            )
        return super().parse_args(ctx, args)

    def _from_first_argument(self, ctx: Any, words: list[str]) -> list[str]:
        """What is left after the options, with their values, that these words begin with."""
        parser = self.make_parser(ctx)
        parser.allow_interspersed_args = False
        found = parser.parse_args(list(words))[0]
        command = found.get("command")
        first = next(found.get(each.name or "") for each in self.params if each.param_type_name == "argument")
        return [first, *(command if isinstance(command, tuple) else ())] if isinstance(first, str) else []
