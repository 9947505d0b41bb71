"""Caches of per-instruction facts, which a sweep over many files drops now and then."""

from typing import Final, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_caches: Final[list[dict[object, object]]] = []


def memo(cache: dict[Key, Value]) -> dict[Key, Value]:
    """Register a module-level cache, and return it. Dropping its content must be harmless."""
    _caches.append(cache)  # type: ignore[arg-type]
    return cache


def forget_all() -> None:
    for cache in _caches:
        cache.clear()
