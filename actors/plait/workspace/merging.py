"""The Merger's git steps. They build commits in the object store, and touch no worktree and no branch."""

import tempfile
from pathlib import Path

from plait import textmerge
from plait.agent.context import clip
from plait.workspace.clashes import BASE, OURS, THEIRS, Attempt, Knot, attempt
from plait.workspace.detect import lock_command
from plait.workspace.git import readable
from plait.workspace.repository import Entry, Repository
from plait_protocol import effects as fx

MAX_DIFF = 100_000  # characters in an event

Changes = dict[str, Entry | None]


class Merges:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def merge(self, onto: str, step: fx.Step) -> fx.Merged | fx.Clashed:
        landed = self._land(onto, step)
        if isinstance(landed, Attempt):
            return self._clashed(onto, step, landed)
        return fx.Merged(landed, tuple(map(readable, self._repository.changed_paths(onto, landed))))

    def compose(self, base: str, steps: tuple[fx.Step, ...]) -> fx.Built:
        for step in steps:
            if isinstance(landed := self._land(base, step), Attempt):
                return fx.Built()
            base = landed
        return fx.Built((base,))

    def compare(self, pairs: tuple[tuple[str, str], ...]) -> fx.Built:
        return fx.Built(diffs=tuple(clip(self._repository.diff(old, new), MAX_DIFF) for old, new in pairs))

    def draft(self, onto: str, step: fx.Step) -> tuple[list[str], list[str]]:
        """The candidate commits, and the lock files that each still needs regenerated."""
        repository, tried = self._repository, attempt(self._repository, onto, step.deltas[-1])
        locks, options = [], {}
        for knot in tried.knots:
            if (versions := knot.versions) is None:
                return [], []
            if lock_command(knot.path):
                locks.append(knot.path)
                texts = [repository.content(versions[OURS]) or b""]
            else:
                base, ours, theirs = (repository.content(versions.get(stage)) or b"" for stage in (BASE, OURS, THEIRS))
                texts = textmerge.candidates(knot.path, base, ours, theirs)
            if not texts:
                return [], []
            options[knot.path] = [self._file(tried, knot, text) for text in texts]
        count = max(map(len, options.values()), default=0)
        choices = ({path: files[min(k, len(files) - 1)] for path, files in options.items()} for k in range(count))
        return [self._commit(repository.edited(tried.tree, choice), onto, step) for choice in choices], locks

    def settle(self, onto: str, step: fx.Step, picks: dict[str, str]) -> tuple[str, list[str]]:
        """The commit, and the lock files that nobody has edited, and so need regenerating."""
        repository, tried = self._repository, attempt(self._repository, onto, step.deltas[-1])
        edited = [source for source in picks.values() if source not in ("ours", "theirs")]
        tree = repository.tree(edited[-1]) if edited else tried.tree
        changes: Changes = {}
        locks = []
        for knot in tried.knots:
            source = picks[readable(knot.path)]
            if source in ("ours", "theirs"):
                changes |= self._side(tried, knot, OURS if source == "ours" else THEIRS)
                continue
            changes |= {path: repository.entry(source, path) for path in knot.paths}
            if knot.versions and lock_command(knot.path) and changes[knot.path] == knot.versions[OURS]:
                locks.append(knot.path)
        return self._commit(repository.edited(tree, changes), onto, step), locks

    def vet(self, vet: fx.Vet) -> fx.Built:
        repository, faults, start = self._repository, [], vet.onto
        conflicted: set[str] = set()

        def text(tree: str, path: str) -> bytes | None:
            return repository.content(repository.entry(tree, path))

        if vet.step:
            tried = attempt(repository, vet.onto, vet.step.deltas[-1])
            start, conflicted = tried.tree, {path for knot in tried.knots for path in knot.paths}
            for knot in tried.knots:
                if not lock_command(knot.path):
                    faults += self._knot_faults(tried, knot, vet)
        elif repository.tree(vet.proposed) == repository.tree(vet.onto):
            faults.append("No file was changed.")
        for path in repository.changed_paths(start, vet.proposed):
            if path not in conflicted:
                faults += textmerge.vet_repair(path, text(vet.base, path), text(start, path), text(vet.proposed, path))
        return fx.Built(faults=tuple(map(readable, faults)))

    def marked(self, start: str, edited: str, paths: list[str]) -> tuple[str, ...]:
        """Which of the conflicted `paths` and the edited files have markers that the plan branch has not."""
        repository, found = self._repository, []
        before = repository.objects.read_commit(start).parents[:1]
        for path in dict.fromkeys([*paths, *repository.changed_paths(start, edited)]):
            text = repository.content(repository.entry(edited, path)) or b""
            had_some = any(textmerge.has_markers(repository.content(repository.entry(c, path)) or b"") for c in before)
            if _OUR_LABEL in text if had_some else textmerge.has_markers(text):
                found.append(readable(path))
        return tuple(found)

    def _land(self, onto: str, step: fx.Step) -> str | Attempt:
        """The step's commit on `onto`, or the attempt of its last delta."""
        repository = self._repository
        for delta in sorted(step.deltas, key=lambda delta: delta.fork != onto):
            if delta.commit == delta.fork or (delta.joins and repository.is_ancestor(delta.joins, onto)):
                return onto
            if delta.fork == onto:
                commit = repository.objects.read_commit(delta.commit)
                return delta.commit if commit.message == step.message else self._commit(commit.tree, onto, step)
            if not (tried := attempt(repository, onto, delta)).knots:
                redundant = tried.tree == repository.tree(onto) and not delta.joins
                return onto if redundant else self._commit(tried.tree, onto, step)
        return tried

    def _commit(self, tree: str, onto: str, step: fx.Step) -> str:
        joins = step.deltas[-1].joins
        return self._repository.commit(tree, [onto, joins] if joins else [onto], step.message)

    def _clashed(self, onto: str, step: fx.Step, tried: Attempt) -> fx.Clashed:
        repository, delta = self._repository, step.deltas[-1]
        base = delta.fork or repository.merge_base(onto, delta.commit) or onto
        title = step.message.partition("\n")[0].encode()
        clashes, changes = [], Changes()
        for knot in tried.knots:
            ours, theirs = (clip(repository.diff(base, side, knot.paths), MAX_DIFF) for side in (onto, delta.commit))
            aliases = tuple(readable(path) for path in knot.paths if path != knot.path)
            clashes.append(fx.Clash(readable(knot.path), ", ".join(knot.kinds), ours, theirs, aliases))
            if knot.versions and lock_command(knot.path):
                changes[knot.path] = knot.versions[OURS]
            elif knot.versions and (text := repository.content(repository.entry(tried.tree, knot.path))):
                text = text.replace(b"< " + tried.ours.encode(), _OUR_LABEL)
                changes[knot.path] = self._file(tried, knot, text.replace(b"> " + tried.theirs.encode(), b"> " + title))
        marked = repository.commit(repository.edited(tried.tree, changes), [onto], "A merge with its conflicts\n")
        return fx.Clashed(marked, tuple(clashes))

    def _file(self, tried: Attempt, knot: Knot, text: bytes) -> Entry:
        """An entry for `text`, with the mode that git merged."""
        merged = self._repository.entry(tried.tree, knot.path)
        return Entry(merged.mode if merged else "100644", self._repository.objects.write_blob(text))

    def _side(self, tried: Attempt, knot: Knot, side: int) -> Changes:
        """Takes one side of what clashes, and both sides of the rest."""
        repository, commit = self._repository, tried.ours if side == OURS else tried.theirs
        if (versions := knot.versions) and not lock_command(knot.path):
            text = self._favouring(side, [repository.content(versions.get(n)) or b"" for n in (OURS, BASE, THEIRS)])
            if text is not None:
                same_mode = versions[OURS].mode == versions[THEIRS].mode or BASE in versions
                file = self._file(tried, knot, text)
                return {knot.path: file if same_mode else file._replace(mode=versions[side].mode)}
        changes: Changes = {}
        for path in knot.paths:
            own, staged = repository.entry(commit, path), knot.stages.get(path, {}).get(side)
            moved_aside = path.startswith(f"{knot.path}~")
            clean = staged and not textmerge.has_markers(repository.content(staged) or b"")
            changes[path] = None if moved_aside else staged if clean else own
        return changes

    def _favouring(self, side: int, texts: list[bytes]) -> bytes | None:
        with tempfile.TemporaryDirectory(prefix="plait-") as scratch:
            files = [Path(scratch, name) for name in ("ours", "base", "theirs")]
            for file, text in zip(files, texts, strict=True):
                file.write_bytes(text)
            flag = "--ours" if side == OURS else "--theirs"
            done = self._repository.git.attempt("merge-file", "-p", flag, *map(str, files))
        return None if done.returncode else done.stdout

    def _knot_faults(self, tried: Attempt, knot: Knot, vet: fx.Vet) -> list[str]:
        repository = self._repository
        proposed = {path: repository.entry(vet.proposed, path) for path in knot.paths}
        if versions := knot.versions:
            marked, text = (
                repository.content(repository.entry(tried.tree, knot.path)),
                repository.content(proposed[knot.path]),
            )
            ours, theirs = repository.content(versions[OURS]), repository.content(versions[THEIRS])
            if marked and textmerge.has_markers(marked):
                return textmerge.vet_resolution(knot.path, marked, ours, theirs, text)
        if not vet.side_kept and all(entry == repository.entry(tried.tree, path) for path, entry in proposed.items()):
            return [f"{knot.path} is untouched ({', '.join(knot.kinds)}). Edit it, or answer KEEP A or KEEP B."]
        faults = []
        for path, entry in proposed.items():
            ours, theirs = (repository.content(repository.entry(side, path)) for side in (tried.ours, tried.theirs))
            if entry or len(proposed) == 1:  # of a rename, one name rightly goes
                faults += textmerge.vet_resolution(path, None, ours, theirs, repository.content(entry))
        return faults


_OUR_LABEL = b"< the plan branch"
