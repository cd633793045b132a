"""The model client: one port, with a package for each API behind it.

`client` makes one request for each call, and never retries, since the core must reserve tokens for every try. Each
API's package builds the request and assembles the reply, and does no I/O. `transport` sends the bytes through an SDK.
`failures` classifies an error, `negotiation` learns from it what to leave out next time, and `advice` words it for the
user.
"""
