"""How it is solved: one loop, with four ways to take its step."""

from mmjax.inference._methods.collapsed import Collapsed
from mmjax.inference._methods.coordinate import CoordinateAscent
from mmjax.inference._methods.end_to_end import EndToEnd
from mmjax.inference._methods.svi import SVI
from mmjax.inference._state import History, Status

__all__ = ["SVI", "Collapsed", "CoordinateAscent", "EndToEnd", "History", "Status"]
