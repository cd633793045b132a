"""The rules that find, in a change, what makes a passed check doubtful or what its user would not want to apply."""
