"""Reads from a job's ad whether DAGMan or a job factory submitted it."""

from matchlog.classad import Ad
from matchlog.events.model import FOREVER
from matchlog.replay.traces.assembly.sorted_jobs import Factory
from matchlog.replay.traces.formats.htcondor.requests import Texts
from matchlog.replay.traces.record import NodeName


def node_name(texts: Texts) -> NodeName | None:
    if "dagnodename" not in texts and "dagmanjobid" not in texts:
        return None
    ad = Ad(texts)
    dagman, node, parents = map(ad.get, ("dagmanjobid", "dagnodename", "dagparentnodenames"))
    if not isinstance(node, str) and not isinstance(dagman, int | float):
        return None
    return NodeName(
        node if isinstance(node, str) else texts.get("clusterid", ""),
        str(dagman) if isinstance(dagman, int | float | str) else "",
        tuple(parents.replace(",", " ").split()) if isinstance(parents, str) else None,
    )


def factory(texts: Texts) -> Factory | None:
    if "jobmaterializemaxidle" not in texts and "jobmaterializelimit" not in texts:
        return None
    ad = Ad(texts)
    limits = Factory(_limit(ad.get("jobmaterializemaxidle")), _limit(ad.get("jobmaterializelimit")))
    return None if limits == Factory() else limits


def _limit(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 1 <= value < FOREVER else FOREVER
