"""Holds the simulator's repository to real git: the same steps give the same clashes and the same trees."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plait.adapters.git.merging import Merges
from plait.adapters.git.repository import Entry, Repository
from plait.adapters.git.vetting import proposal_faults
from plait.core import effects as fx
from plait.simulation.fake_repository import FakeRepository
from plait_protocol.values import Delta

BASE = {"one.txt": ("first line",), "two.txt": ("first line",)}
WORDS = ("apples", "boats", "clouds", "drums")

edits = st.dictionaries(st.sampled_from([*BASE, "own"]), st.sampled_from(["append", "rewrite"]), max_size=3)
steps = st.lists(st.tuples(edits, st.integers(0, 3), st.sampled_from(["ours", "theirs", 0, 1])), min_size=2, max_size=4)


class Real:
    def __init__(self, sample):
        self.sample, self.repository = sample, Repository.find(sample.root)
        self.merges = Merges(self.repository)
        self.empty = sample.git("hash-object", "-wt", "tree", "/dev/null")

    def commit(self, tree, *parents):
        blobs = {
            path: self.repository.objects.write_blob("".join(f"{x}\n" for x in lines).encode())
            for path, lines in tree.items()
        }
        written = self.repository.edited(self.empty, {path: Entry("100644", id) for path, id in blobs.items()})
        return self.repository.commit(written, parents, "Step\n")

    def tree(self, commit):
        return {path: tuple(text.splitlines()) for path, text in self.sample.files(commit).items()}


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=steps)
def test_the_fake_repository_merges_as_git_does(repo, steps):
    real, fake = Real(repo), FakeRepository()
    tips, replays = [(real.commit(BASE), fake.commit(BASE))], []
    for word, (edited, fork_at, decision) in zip(WORDS, steps, strict=False):
        fork, tip = tips[fork_at % len(tips)], tips[-1]
        tree = dict(fake.trees[fork[1]])
        for path, how in edited.items():
            path = f"{word}.txt" if path == "own" else path
            tree[path] = (*tree.get(path, ()), word) if how == "append" else (word,)
        commits = real.commit(tree, fork[0]), fake.commit(tree)
        step = [fx.Step((Delta(commit, forked),), "Step\n") for commit, forked in zip(commits, fork, strict=True)]
        replays.append(step)
        really, faked = real.merges.merge(tip[0], step[0]), fake.merge(tip[1], step[1])
        assert type(really) is type(faked)
        if isinstance(faked, fx.Merged):
            assert (really.paths, really.delta) == (faked.paths, faked.delta)
            landed = really.commit, faked.commit
        else:
            paths = [clash.path for clash in faked.conflicts]
            assert [clash.path for clash in really.conflicts] == paths
            assert proposal_faults(real.repository, fx.VetProposal(really.marked, tip[0], step[0], tip[0]))
            assert fake.vet(fx.VetProposal(faked.marked, tip[1], step[1], tip[1])).faults
            if decision in (0, 1) and (drafts := fake.build_candidates(tip[1], step[1]).commits):
                offered = real.merges.candidates(tip[0], step[0]).commits
                assert fake.trees[drafts[decision]] in [real.tree(draft) for draft in offered]
                landed = real.commit(fake.trees[drafts[decision]], tip[0]), drafts[decision]
            else:
                picks = dict.fromkeys(paths, decision if isinstance(decision, str) else "ours")
                landed = (
                    real.merges.settle(tip[0], step[0], picks)[0],
                    fake.build_resolution(tip[1], step[1], picks).commits[0],
                )
        assert real.tree(landed[0]) == fake.trees[landed[1]]
        tips.append(landed)
    really = real.merges.compose(tips[0][0], tuple(step[0] for step in replays[1:])).commits
    faked = fake.replay_steps(tips[0][1], tuple(step[1] for step in replays[1:])).commits
    assert [real.tree(commit) for commit in really] == [fake.trees[commit] for commit in faked]
