"""Class names by number, for formats whose rows hold only the number."""

from collections.abc import Collection, Sequence

from data_connectors.dataset import class_key
from data_connectors.errors import LabelError
from data_connectors.formats.common import Line

Names = dict[float, str]


def has_blank_line(lines: Sequence[Line]) -> bool:
    """Whether the numbered lines skip a number, which means that a blank line was left out."""
    return bool(lines) and lines[-1][0] > len(lines)


def names_by_line(source: str, lines: Sequence[Line], used: Collection[float], first: int) -> Names:
    """One name on each line. A blank line takes a number in some tools and none in others; those in use say which."""
    counted: Names = {line - 1 + first: name for line, name in lines}
    skipped: Names = dict(enumerate((name for _, name in lines), first))
    fitting = [names for names in (skipped, counted) if all(number in names for number in used)]
    doubtful = sorted(number for number in used if counted.get(number) != skipped.get(number))
    if len(fitting) == 2 and doubtful:
        blank = next(place for place, (line, _) in enumerate(lines, 1) if line != place)
        number = doubtful[0]
        raise LabelError(
            f"class {number:g} is '{counted[number]}' if this blank line counts, and '{skipped[number]}' if not. "
            "Write a name on it, or remove it",
            f"{source}:{blank}",
        )
    return fitting[0] if fitting else counted


def contradict(names: Names, others: Names) -> bool:
    """Whether one class has different numbers in two lists."""
    numbers = {class_key(name): number for number, name in others.items()}
    differing = (number for number, name in names.items() if class_key(name) != class_key(others.get(number, "")))
    return any(class_key(names[number]) in numbers for number in differing)
