"""How it is solved: one loop, with four ways to take its step."""

from mmjax.inference._collapsed import Collapsed
from mmjax.inference._coordinate import CoordinateAscent
from mmjax.inference._end_to_end import EndToEnd
from mmjax.inference._state import History, Status
from mmjax.inference._svi import SVI

__all__ = ["SVI", "Collapsed", "CoordinateAscent", "EndToEnd", "History", "Status"]
