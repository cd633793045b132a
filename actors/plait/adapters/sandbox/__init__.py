"""Running shell commands: confined, bounded, and leaving no process behind.

`process` runs a command under `reaper`, which enforces `limits` and ends the whole process tree. `policy` is the port
to a sandbox, and `bubblewrap` and `srt` are its back ends. The other modules work out what a policy must show, so that
builds work although the user's home is hidden: toolchains, package caches, a private home and a private git.
"""
