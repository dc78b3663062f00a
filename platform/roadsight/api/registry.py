"""Publish models under a name. `registry` is a folder or S3 prefix: by default $ROADSIGHT_REGISTRY, or ./registry."""

from __future__ import annotations

from typing import TYPE_CHECKING

from data_connectors.storage import Address
from roadsight.inference.shipped import model_store
from roadsight.registry.names import DEFAULT_NAME, LIVE, Reference

if TYPE_CHECKING:
    from roadsight.registry.catalog import Registry
    from roadsight.registry.history import RegisteredModel, Release


def promote(model: Address, name: str = DEFAULT_NAME, *, alias: str = LIVE, registry: Address | None = None) -> Release:
    """Copy a MODEL into the registry as the next version of `name`, and point `alias` at it."""
    return _open(registry).promote(model_store(model), name, alias)


def rollback(name: str = DEFAULT_NAME, *, alias: str = LIVE, registry: Address | None = None) -> Release:
    """Point `alias` back at the version that it had before."""
    return _open(registry).rollback(name, alias)


def set_alias(version: str, alias: str = LIVE, *, registry: Address | None = None) -> Release:
    """Point `alias` at a version that the registry holds, such as `cars@3` or `cars@staging`."""
    return _open(registry).set_alias(Reference.parse(version), alias)


def list_registry(name: str | None = None, *, registry: Address | None = None) -> list[RegisteredModel]:
    """Every named model, or only `name`, with its versions and aliases."""
    return _open(registry).models() if name is None else [_open(registry).model(name)]


def _open(address: Address | None) -> Registry:
    from roadsight.registry.catalog import Registry

    return Registry(address)
