"""The programs of this package, by the template name that their revisions carry."""

from lingloom.discuss import planner, roundtable
from lingloom.templates.base import Program

PROGRAMS: dict[str, Program] = {roundtable.TEMPLATE: roundtable.hold, planner.TEMPLATE: planner.plan}
