from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from roadsight.api import registry as api
from roadsight.cli import options
from roadsight.cli.output import print_json, print_table
from roadsight.registry.names import DEFAULT_NAME, LIVE

if TYPE_CHECKING:
    from roadsight.registry.history import RegisteredModel, Release

Registry = Annotated[str | None, Option(metavar="DIR", help="By default $ROADSIGHT_REGISTRY, or ./registry.")]
_Alias = Annotated[str, Option(help=f"The alias to move. A server answers for a bare name with '{LIVE}'.")]


def promote(
    model: options.Model,
    name: Annotated[str, Option(help="What the model is served as.")] = DEFAULT_NAME,
    alias: _Alias = LIVE,
    registry: Registry = None,
    as_json: options.Json = False,
) -> None:
    """Publish a model as the next version of a name in the registry. Running servers follow."""
    _print_release(api.promote(model, name, alias=alias, registry=registry), as_json)


def rollback(
    name: Annotated[str, Argument(metavar="[NAME]", help="A model in the registry.")] = DEFAULT_NAME,
    alias: _Alias = LIVE,
    registry: Registry = None,
    as_json: options.Json = False,
) -> None:
    """Undo the last promotion of a name. Run again, it undoes the one before."""
    _print_release(api.rollback(name, alias=alias, registry=registry), as_json)


def alias(
    version: Annotated[str, Argument(metavar="NAME@VERSION", help="Such as cars@3 or cars@staging.")],
    alias: Annotated[str, Argument(metavar="[ALIAS]", help="The alias to move.")] = LIVE,
    registry: Registry = None,
    as_json: options.Json = False,
) -> None:
    """Point an alias at a version that the registry already holds."""
    _print_release(api.set_alias(version, alias, registry=registry), as_json)


def versions(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Only this model.")] = None,
    registry: Registry = None,
    as_json: options.Json = False,
) -> None:
    """List the registry's models, with their versions, aliases, scores and lineage."""
    models = api.list_registry(name, registry=registry)
    if as_json:
        shown = {"name", "versions"}
        print_json([{**model.model_dump(mode="json", include=shown), "aliases": model.aliases} for model in models])
    elif not models:
        print("The registry is empty. Add a model with: roadsight promote MODEL --name NAME")
    else:
        for model in models:
            _print_versions(model)


def _print_release(release: Release, as_json: bool) -> None:
    if as_json:
        return print_json(release.model_dump(mode="json"))
    number, before = release.version.number, release.previous
    note = "" if before is None else ", as it was" if before == number else f", and was {before}"
    return print(f"{release.name}@{release.alias} is version {number}{note}: {release.model}")


def _print_versions(model: RegisteredModel) -> None:
    from roadsight.evaluation.scores import show
    from roadsight.tables import Table

    rows = []
    for version in model.versions:
        aliases = ", ".join(alias for alias, number in model.aliases.items() if number == version.number)
        scores = [show(getattr(version.scores, metric, None)) for metric in ("AP", "AP50")]
        added = f"{version.created:%Y-%m-%d %H:%M}"
        data = version.data.address + " (synthetic)" * version.data.synthetic if version.data else ""
        rows.append([str(version.number), aliases, version.architecture, *scores, added, version.run or "", data])
    print_table(Table(model.name, ["version", "aliases", "model", "AP", "AP50", "added (UTC)", "run", "data"], rows))


COMMANDS = (promote, rollback, alias, versions)
