"""Runs commands on the workers of a Dask cluster.

"Home" is the machine that owns the plan. There, `runner` and `checks` implement the ports, `remote` talks to one worker
for one holder, `placement` picks that worker, and `scheduler` wraps Dask's client. On a worker, `worker` is what Dask
calls, `session` runs the commands, and `cache` keeps the project's objects. Both sides use `messages`, `objects` and
`version`. Only `scheduler` and `worker` import Dask.

A warm command takes four round trips through the scheduler, after one to get its thread, and every byte passes through
the scheduler. A running command holds one connection at home, and two at the scheduler.
"""
