"""The rules of `plait work`, which takes a ticket to a pull request through one plan after another. No I/O."""
