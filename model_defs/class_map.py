"""How one model's classes correspond to another's."""

from collections.abc import Sequence


class ClassMap:
    """From a model's `classes` to the `source_classes` of the weights that it starts from. Case does not count."""

    def __init__(self, classes: Sequence[str], source_classes: Sequence[str]) -> None:
        names = [name.casefold() for name in classes]
        source_names = [name.casefold() for name in source_classes]
        self.source_count = len(source_names)
        self.is_identity = names == source_names
        # For each class that both have: its number in the model, and its number in the source.
        self.shared = {label: source_names.index(name) for label, name in enumerate(names) if name in source_names}
        self.new_classes = [name for label, name in enumerate(classes) if label not in self.shared]
