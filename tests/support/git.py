"""A real git repository with one file, and random edits to compare whowrote with it."""

import os
import subprocess

WORDS = "deploy", "invoice", "harbour", "staging", "refund", "printer", "lunch", "badge", "review"


class Repository:
    def __init__(self, folder):
        self.folder, self.commits = folder, []
        folder.mkdir()
        self.git("init", "--quiet")

    def git(self, *arguments, check=True):
        who = {"NAME": "test", "EMAIL": "test@example.com"}
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            **{f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who},
        }
        return subprocess.run(
            ["git", *arguments],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
            check=check,
        )

    def commit(self, text):
        (self.folder / "doc").write_text(text)
        self.git("add", "doc")
        self.git("commit", "--quiet", "--allow-empty", "--message", "edit")
        self.commits.append(self.git("rev-parse", "HEAD").stdout.strip())

    def authors(self):
        """Return, for each line, the number of the commit that git blames."""
        lines = self.git("blame", "--root", "-l", "-s", "doc").stdout.splitlines()
        return [self.commits.index(line.split()[0]) for line in lines]

    def reverted(self, number):
        """Return the text without that commit, or None if git has a conflict."""
        done = self.git("revert", "--no-commit", self.commits[number], check=False)
        text = None if done.returncode else (self.folder / "doc").read_text()
        self.git("reset", "--quiet", "--hard")
        return text


def random_history(rng, edits):
    """Yield a document after each edit. Lines are much alike, and none is ever repeated."""
    made = iter(range(10**6))

    def some_lines(count):
        return [f"- {' '.join(rng.sample(WORDS, 3))} {next(made)}\n" for _ in range(count)]

    lines = some_lines(rng.randint(8, 25))
    yield "".join(lines)
    for _ in range(edits):
        for _ in range(rng.randint(1, 2)):
            at = rng.randint(0, len(lines))
            lines[at : at + rng.randint(0, 2)] = some_lines(rng.randint(0, 2))
        yield "".join(lines)
