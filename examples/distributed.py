"""One fit over several processes. Start it once for each: distributed.py HOST:PORT COUNT INDEX DATA OUT [ITERATIONS]"""

import sys

import jax

import mmjax

coordinator, count, index, data, out, *iterations = sys.argv[1:]
jax.distributed.initialize(
    coordinator, int(count), int(index), coordinator_bind_address=coordinator, heartbeat_timeout_seconds=30
)
corpus = mmjax.read(data, shard=(jax.process_index(), jax.process_count()))
method = mmjax.inference.CoordinateAscent(iterations=int(*iterations or [30]), tolerance=0.0)
print(f"process {index} read {len(corpus)} documents", flush=True)
fitted = mmjax.fit(mmjax.MMLDA(6), corpus, method=method, devices=jax.devices())
if jax.process_index() == 0:
    fitted.save(out)
