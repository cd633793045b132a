"""Builds the commit that has one attempt's code and another attempt's tests."""

from plait.adapters.git.repository import Repository
from plait.core.effects import CrossCheck
from plait.core.findings.suites import belongs_to_tests


def with_tests_of(repository: Repository, effect: CrossCheck) -> str:
    changes = repository.changes(effect.fork, effect.source)
    tests = {change.path: change.new for change in changes if change.new and belongs_to_tests(change.path)}
    tree = repository.edited(repository.tree(effect.commit), tests)
    return repository.commit(tree, [effect.commit], "With another attempt's tests\n", at=1)
