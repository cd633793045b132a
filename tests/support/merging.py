"""The Merger on a table. A subtask's commit is named for it, and a merge for what it holds, as in `base+a+b`."""

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.messages import Done, ResolveConflict
from plait_protocol import events as e
from plait_protocol.values import Delta
from support.sample import agent, plan
from support.table import Table, context

CHECK = "make test"
REVIEWER = "reviewer/1"
PASSED, FAILED = fx.Checked(True, "fine"), fx.Checked(False, "it broke")


def step(id, *resolutions):
    return fx.Step((Delta(id, "base"), *resolutions), f"Do {id}")


def built(*commits):
    return fx.Built(commits)


def file_conflict(path, **fields):
    return fx.FileConflict(path, "contents", f"landed in {path}", f"incoming in {path}", **fields)


def together(*ids, unless="repair"):
    """Says whether a commit is red: it is where all these meet, until `unless` is there too."""
    return lambda held: set(ids) <= held and unless not in held


class Merging(Table):
    def __init__(self, *subtasks, base="base", earlier_work=None, **settings):
        super().__init__("merger", replace(context(base=base, **settings), earlier_work=earlier_work))
        specs = [agent(spec) if isinstance(spec, str) else spec for spec in subtasks]
        layer = tuple(e.LayerItem(spec.id, spec.persona, spec.intent) for spec in specs)
        self.hear(e.AiPlanCreated((layer,), plan(*specs), "given"))
        self.publish()

    @property
    def effects(self):
        return self.core.owed()

    def hear(self, *events):
        """Returns what the Merger decides in turn."""
        before = len(self.events) + len(events)
        super().hear(*events)
        return self._since(before)

    def receive(self, message):
        before = len(self.events)
        super().receive(message)
        return self._since(before)

    def answer(self, effect, result):
        """Ends `effect`, which must be all that is owed, and returns the events that follow."""
        assert self.effects == [effect]
        return self.receive(Done(effect, result))

    def resume(self, **settings):
        """A new owner takes the plan up, with these settings changed."""
        before = len(self.events)
        self.context = replace(self.context, epoch=before, settings=replace(self.context.settings, **settings))
        self.restart()
        self.publish()
        return self._since(before)

    def publish(self):
        return self.receive(Done(move, fx.Finished())) if (move := self.owed(fx.MoveBranch)) else []

    def request(self, *ids):
        return self.hear(*(e.MergeRequested(Delta(id, "base"), f"Do {id}", f"Did {id}", subtask_id=id) for id in ids))

    def merge(self, *paths):
        """Lets the merge that is owed succeed."""
        owed = self.owed(fx.Merge)
        merged = fx.Merged(f"{owed.onto}+{owed.step.deltas[-1].commit}", paths)
        return self.receive(Done(owed, merged)) + self.publish()

    def land(self, *ids):
        for id in ids:
            self.request(id)
            self.merge(f"{id}.py")

    def collide(self, id, *conflicts):
        self.request(id)
        return self.receive(Done(self.owed(fx.Merge), fx.Conflicted("marked", conflicts or (file_conflict("a.py"),))))

    def decide(self, number, resolution, commit=None, marked=(), edited=None):
        """The user decides the plan's conflict of this number."""
        return self.receive(ResolveConflict(f"p-c{number}", resolution, commit, marked, edited))

    def propose(self, resolution="merged", commit="proposal", reviewer=REVIEWER):
        return self.hear(e.ReviewProposed(resolution, "It suits both.", commit, agent=reviewer))

    def work(self, red=lambda held: False, output="it broke", conflicting=lambda held: False):
        """Plays git and the check for as long as those are owed, and returns the commits that were checked."""
        checked = []
        while checks := self.work_until_checks(conflicting):
            assert len(checked) < 500, "the Merger never comes to rest"
            checked.append(commit := checks[0].commit)
            self.receive(Done(checks[0], fx.Checked(False, output) if red(set(commit.split("+"))) else PASSED))
        return checked

    def work_until_checks(self, conflicting=lambda held: False):
        """Plays git until nothing but checks is owed, and returns those."""
        for _ in range(500):
            match [effect for effect in self.effects if not isinstance(effect, fx.Check)]:
                case [fx.Merge(), *_]:
                    self.merge()
                    continue
                case [fx.ReplaySteps(base, steps) as effect, *_]:
                    commit = "+".join([base, *(each.deltas[-1].commit for each in steps)])
                    result = built() if conflicting(set(commit.split("+"))) else built(commit)
                case [fx.DiffCommits(pairs) as effect, *_]:
                    result = fx.Built(diffs=tuple("..".join(pair) for pair in pairs))
                case [fx.TakeOutEachSide(paths=paths) as effect, *_]:
                    result = built(*(f"{path} without {side}" for path in paths for side in ("ours", "theirs")))
                case [fx.Inspect() as effect, *_]:
                    result = fx.Inspected()
                case [fx.VetProposal() as effect, *_]:
                    result = built()
                case [fx.OpenWorktree() as effect, *_]:
                    result = fx.Opened("/worktree")
                case [fx.MoveBranch() | fx.ReleaseWorktree() as effect, *_]:
                    result = fx.Finished()
                case _:
                    return [effect for effect in self.effects if isinstance(effect, fx.Check)]
            self.receive(Done(effect, result))
        raise AssertionError("the Merger never comes to rest")

    def latest(self, kind):
        """The last event of this kind, without its seq."""
        return (event := self.last(kind)) and replace(event, seq=0)

    def _since(self, count):
        """Trial merges are left out: how they are kept shows in what is owed after a restart."""
        return [replace(event, seq=0) for event in self.events[count:] if not isinstance(event, e.TreeBuilt)]


def conflicted(*paths, **settings):
    """`a` has landed, and `b` has just conflicted with it in these files."""
    merger = Merging("a", "b", "c", **settings)
    merger.land("a")
    merger.collide("b", *map(file_conflict, paths))
    return merger


def broken(*subtasks, red, output="it broke", **settings):
    """All have landed, the check has failed, and the Merger has done all that it can alone."""
    merger = Merging(*subtasks, check=CHECK, **settings)
    merger.land(*(getattr(spec, "id", spec) for spec in subtasks))
    merger.hear(e.CheckRequested())
    merger.work(red, output)
    return merger
