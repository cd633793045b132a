"""How an invariant objects."""


class Violation(AssertionError):
    pass


def require(holds: object, rule: str) -> None:
    if not holds:
        raise Violation(rule)
