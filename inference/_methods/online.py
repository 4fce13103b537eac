"""What one mini-batch leaves to the next. Each runs the ordinary loop, with the earlier statistics added in."""

from mmjax.inference import _em as em
from mmjax.inference._methods.coordinate import weighted_e_step, with_memory
from mmjax.inference._state import Earlier, State, Task
from mmjax.models._heads.interface import is_own


def remember(task: Task, state: State) -> Earlier:
    """Adds this mini-batch's statistics to the earlier ones. After SVI there are none, and the parameters go on."""
    params, known, statistics = state.shared.params, task.preparation.known_words, None
    if task.program.recipe.mix != "other":
        gathered = weighted_e_step(task, params, state.local, state.local.guide, 1)[1]
        statistics = with_memory(task, task.batch.total(gathered[0]))
        params = em.m_step(task.program, params, statistics, known)
    heads = tuple(
        sites if is_own(head) else {} for head, sites in zip(task.model.heads, state.shared.heads, strict=True)
    )
    return Earlier(params, statistics, known, task.batch.size() / task.share, heads, task.totals)
