"""A table of a library's methods, so that a test can notice when it gains one."""


class Methods:
    """Sorts a library's public methods by what they do. Each argument is space-separated names.

    `unseen` methods can change records in ways that leave no evidence: list them in the docs.
    """

    def __init__(
        self, *, reads: str = "", writes: str = "", neither: str = "", unseen: str = ""
    ) -> None:
        self.reads, self.writes = frozenset(reads.split()), frozenset(writes.split())
        self.neither, self.unseen = frozenset(neither.split()), frozenset(unseen.split())

    def unclassified(self, *classes: type) -> set[str]:
        """Return the public methods and properties of these classes that the table leaves out."""
        public = {name for kind in classes for name in dir(kind) if not name.startswith("_")}
        return public - self.reads - self.writes - self.neither - self.unseen
