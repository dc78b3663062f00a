"""Publish models under a name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from data_connectors.storage import Address
from roadsight.inference.shipped import model_store
from roadsight.registry.names import DEFAULT_NAME, LIVE, Reference

if TYPE_CHECKING:
    from roadsight.registry.catalog import Registry
    from roadsight.registry.history import RegisteredModel, Release


def promote(model: Address, name: str = DEFAULT_NAME, *, alias: str = LIVE, registry: Address | None = None) -> Release:
    """Copy a model into the registry as the next version of a name, and point an alias at it.

    Args:
        model: A model's folder, local or on S3, or "vehicles" for the shipped one.
        name: The model's name in the registry.
        alias: The alias to move.
        registry: The registry's folder or S3 prefix. By default $ROADSIGHT_REGISTRY, or ./registry.
    """
    return _open(registry).promote(model_store(model), name, alias)


def rollback(name: str = DEFAULT_NAME, *, alias: str = LIVE, registry: Address | None = None) -> Release:
    """Point an alias back at the version that it had before.

    Args:
        name: The model's name in the registry.
        alias: The alias to move.
        registry: The registry's folder or S3 prefix. By default $ROADSIGHT_REGISTRY, or ./registry.
    """
    return _open(registry).rollback(name, alias)


def set_alias(version: str, alias: str = LIVE, *, registry: Address | None = None) -> Release:
    """Point an alias at a version that the registry holds.

    Args:
        version: Such as "cars@3" or "cars@staging".
        alias: The alias to move.
        registry: The registry's folder or S3 prefix. By default $ROADSIGHT_REGISTRY, or ./registry.
    """
    return _open(registry).set_alias(Reference.parse(version), alias)


def list_registry(name: str | None = None, *, registry: Address | None = None) -> list[RegisteredModel]:
    """List the registry's models, with their versions and aliases.

    Args:
        name: Lists only the model of this name.
        registry: The registry's folder or S3 prefix. By default $ROADSIGHT_REGISTRY, or ./registry.
    """
    return _open(registry).models() if name is None else [_open(registry).model(name)]


def _open(address: Address | None) -> Registry:
    from roadsight.registry.catalog import Registry

    return Registry(address)
