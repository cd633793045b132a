"""How an invariant reports that it was violated."""


class Violation(AssertionError):
    pass


def require(holds: object, rule: str) -> None:
    if not holds:
        raise Violation(rule)
