"""The error that bad input raises."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

GET_AGAIN = "download it again, or make it again from its source"


class UnityError(ValueError):
    """Bad input. The message names the cause and is fit to show to a user."""


@contextmanager
def errors_about(subject: object, kind: type[UnityError] = UnityError) -> Iterator[None]:
    """Raises an error of this kind again as a plain `UnityError` that starts with `subject`."""
    try:
        yield
    except kind as error:
        raise UnityError(f"{subject}: {error}") from None


def listing(title: str, items: Sequence[str], limit: int = 40) -> list[str]:
    """Returns lines for an error message: a title with a count, then the items. [] if none."""
    if not items:
        return []
    lines = [f"  {title} ({len(items)}):", *(f"    {item}" for item in items[:limit])]
    if len(items) > limit:
        lines.append(f"    and {len(items) - limit} more")
    return lines


def examples(title: str, items: Sequence[str]) -> list[str]:
    """Returns lines as `listing` does, but shows only the first and last items of a long list."""
    if len(items) <= 3:
        return listing(title, items)
    return [f"  {title} ({len(items)}), such as:", f"    {items[0]}", f"    {items[-1]}"]
