"""The error that bad input raises."""

from collections.abc import Sequence

GET_AGAIN = "download it again, or make it again from its source"


class UnityError(ValueError):
    """Bad input. The message names the cause and is fit to show to a user."""


def listing(title: str, items: Sequence[str], limit: int = 40) -> list[str]:
    """Lines of an error message: a counted title and the items under it, or nothing."""
    if not items:
        return []
    lines = [f"  {title} ({len(items)}):", *(f"    {item}" for item in items[:limit])]
    if len(items) > limit:
        lines.append(f"    and {len(items) - limit} more")
    return lines


def examples(title: str, items: Sequence[str]) -> list[str]:
    """Like `listing`, but a long list is shown by its first and last items."""
    if len(items) <= 3:
        return listing(title, items)
    return [f"  {title} ({len(items)}), such as:", f"    {items[0]}", f"    {items[-1]}"]
