"""A training loop of your own, compiled whole, that stops when the validation accuracy no longer rises."""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_digits

import mmjax

PATIENCE, STEPS_BETWEEN_CHECKS = 3, 3
corpus = mmjax.Corpus.from_counts(*load_digits(return_X_y=True))
train, validation, test = corpus[0::3], corpus[1::3], corpus[2::3]


@jax.jit
def best_state(trainer, validation, key):
    def more(carry):
        state, best, best_score, misses = carry
        state, _ = jax.lax.scan(lambda state, _: trainer.step(state), state, length=STEPS_BETWEEN_CHECKS)
        score = trainer.finish(state).score(validation)
        best = jax.tree.map(lambda new, old: jnp.where(score > best_score, new, old), state, best)
        return state, best, jnp.maximum(score, best_score), jnp.where(score > best_score, 0, misses + 1)

    start = trainer.init(key)
    return jax.lax.while_loop(lambda carry: carry[3] < PATIENCE, more, (start, start, 0.0, 0))[1]


trainer = mmjax.Trainer(mmjax.MMLDA(20), train)
fitted = trainer.finish(best_state(trainer, validation, jax.random.key(0)))
print(f"kept iteration {len(fitted.history.bound)}")
print(f"accuracy {fitted.score(test):.3f}")
