"""Running commands on the workers of a Dask cluster. Only `scheduler` and `worker` import Dask.

Home is the machine that owns the plan. Its side is `runner` and `checks`, then `remote`, `placement` and
`scheduler`. A worker's side is `worker`, `session` and `cache`. Both use `messages`, `objects` and `version`.
"""
