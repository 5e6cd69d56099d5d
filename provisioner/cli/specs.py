"""Commands that need only the spec: no credentials and no Terraform."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from provisioner.cli import output
from provisioner.cli.options import DEFAULT_FILE, File, Format, Output, default_spec
from provisioner.errors import FleetError
from provisioner.text import columns, counted

app = typer.Typer()
_PANEL = "Spec"


class ValidateFormat(StrEnum):
    text = "text"
    json = "json"
    github = "github"


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet init --github")
def init(
    file: File = DEFAULT_FILE,
    github: Annotated[
        bool,
        typer.Option("--github", help="Also write workflows that review and apply it. A spec may exist."),
    ] = False,
    package: Annotated[
        str | None,
        typer.Option(
            help="The pip requirement from which the workflows install fleet.",
            show_default="a wheel of this fleet, written beside them",
        ),
    ] = None,
) -> None:
    """Write a short spec to start from."""
    from importlib.resources import files

    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(files("provisioner.spec").joinpath("starter.yaml").read_bytes())
        flag = "" if file == DEFAULT_FILE else f" -f {file}"
        output.note(f"Wrote {file}. Try it with no AWS account: `fleet apply --sandbox{flag}`")
    elif not github:
        raise FleetError(f"{file} exists, and was left as it is.", "Name another file with -f.")
    if github:
        from provisioner.cli.terminal import Terminal
        from provisioner.ops.workflows import write_workflows

        write_workflows(file, Terminal(), package)


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet validate examples/*.yaml")
def validate(
    files: Annotated[list[Path] | None, typer.Argument(help="Specs to check, in place of -f.")] = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", help="The spec.", show_default="the nearest fleet.yaml or fleet.yml"),
    ] = None,
    format: Annotated[
        ValidateFormat, typer.Option(case_sensitive=False, help="github prints workflow annotations.")
    ] = ValidateFormat.text,
) -> None:
    """Check the spec, and that each pool's GPU, driver, CUDA and compiler fit together."""
    from provisioner.check import check

    results = {path: check(path) for path in [*(files or []), *([file] if file else [])] or [default_spec()]}
    diagnostics = [diagnostic for checked in results.values() for diagnostic in checked.diagnostics]
    valid = all(checked.fleet for checked in results.values())
    if format is ValidateFormat.json:
        output.result_json(
            {"valid": valid, "diagnostics": [asdict(diagnostic) for diagnostic in diagnostics]}
        )
    elif format is ValidateFormat.github:
        for diagnostic in diagnostics:
            output.verbatim(output.annotation(diagnostic))
    else:
        for path, checked in results.items():
            output.show_diagnostics(checked.diagnostics)
            if checked.fleet:
                output.result(f"{path} is valid: {counted(len(checked.fleet.pools), 'pool')}.")
            else:
                from provisioner.ops.specs import InvalidSpecError

                output.note(InvalidSpecError(path, checked.diagnostics).message)
    raise typer.Exit(0 if valid else 1)


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet explain linux-gpu")
def explain(
    pool: Annotated[str | None, typer.Argument(help="One pool. Default: all.")] = None,
    file: File = DEFAULT_FILE,
    format: Output = Format.text,
) -> None:
    """Show what each pool's workers will install, and why."""
    from provisioner.cli.terminal import Terminal
    from provisioner.ops.specs import load_fleet, pick_pool
    from provisioner.toolchain.picks import as_text, picks, shown_picks
    from provisioner.toolchain.reasons import reasons

    fleet = load_fleet(file, Terminal())
    chosen = [pick_pool(fleet, pool)] if pool else list(fleet.pools.values())
    if format is Format.json:
        pools = {p.name: picks(p) | {"reasons": reasons(p), "allow": p.spec.allow} for p in chosen}
        output.result_json({"pools": pools})
        return
    blocks = []
    for each in chosen:
        why = reasons(each)
        rows = [
            (key, text, why.get(key, ""))
            for key, value in shown_picks(each).items()
            if (text := as_text(value))
        ]
        rows += [("waived", rule, " ".join(reason.split())) for rule, reason in each.spec.allow.items()]
        blocks.append(f"{each.name}\n{columns(rows, indent='  ')}")
    output.result("\n\n".join(blocks))


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet render --out build/terraform")
def render(
    out: Annotated[Path, typer.Option("--out", help="The folder to write.")], file: File = DEFAULT_FILE
) -> None:
    """Write a folder that plain Terraform applies, with each pool's worker scripts."""
    from provisioner import names
    from provisioner.cli.terminal import Terminal
    from provisioner.ops.lambda_libraries import lambda_libraries
    from provisioner.ops.specs import load_fleet
    from provisioner.render import root
    from provisioner.render.folder import write_folder

    fleet = load_fleet(file, Terminal())
    spec, files = fleet.spec, root.render(fleet, lambda_libraries(fleet.spec, output.note), unpacked=True)
    if spec.state:
        files |= root.backend(spec.state.bucket, names.state_key(spec), spec.region)
    write_folder(files, out)
    output.note(f"Wrote {counted(len(files), 'file')} to {out}.")
    if not spec.state:
        output.note("The spec has no `state`, so plain Terraform would keep a local state of its own there.")


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet schema > fleet.schema.json")
def schema(file: Annotated[Path | None, typer.Option("--file", "-f", hidden=True)] = None) -> None:
    """Print the spec's JSON Schema, for editors."""
    from provisioner.spec.schema import json_schema

    output.result_json(json_schema())
