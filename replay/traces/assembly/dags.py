"""Links each of a DAG's jobs to the jobs that DAGMan waited for before it submitted it."""

from collections import Counter, defaultdict
from heapq import heappop, heappush

from msgspec import Struct
from msgspec.structs import replace

from matchlog.replay.traces.assembly.sorted_jobs import DagNode, TraceJob
from matchlog.replay.traces.record import NodeName


class _Ended(Struct, frozen=True, order=True, gc=False):
    end_ms: int
    job: str


class _Dag(Struct):
    #: For each node's name, the jobs of its latest try, and their cluster.
    tries: dict[str, list[_Ended]] = {}
    clusters: dict[str, str] = {}
    #: A heap of the jobs that had not ended at the latest submission.
    unfinished: list[_Ended] = []
    #: The jobs that ended last before that submission.
    last_ended: list[_Ended] = []

    def advance(self, now_ms: int) -> None:
        ended = []
        while self.unfinished and self.unfinished[0].end_ms <= now_ms:
            ended.append(heappop(self.unfinished))
        self.last_ended = ended or self.last_ended


class DagLinker:
    """Call `see` for each job in order of submission, and then `linked` for each."""

    def __init__(self, names: dict[str, NodeName], hold_claim_seconds: int) -> None:
        """A parent whose ad lacks KeepClaimIdle gets `hold_claim_seconds`, as DAGMan would have given it."""
        #: How many jobs got parents that the files do not name.
        self.inferred = 0
        self._names = names
        self._kept_claim = {"keepclaimidle": str(hold_claim_seconds)} if hold_claim_seconds else {}
        self._dags = defaultdict[str, _Dag](_Dag)
        self._nodes: dict[str, DagNode] = {}
        self._children = Counter[str]()

    def see(self, job: TraceJob) -> None:
        job_id = job.request.id
        if (name := self._names.get(job_id)) is None:
            return
        key = f"{job.schedd}#{name.dagman or job.request.owner}"
        dag = self._dags[key]
        if dag.clusters.get(name.node) == job.cluster:  # The procs of one node are submitted together.
            node = self._nodes[dag.tries[name.node][0].job]
        else:
            dag.advance(job.submit_ms)
            parents = self._parents(dag, name, job.submit_ms)
            delay_ms = job.submit_ms - max(parents).end_ms if parents else 0
            node = DagNode(key, tuple(parent.job for parent in parents), delay_ms)
            dag.tries[name.node], dag.clusters[name.node] = [], job.cluster
        self._nodes[job_id] = node
        self._children.update(node.parents)
        ended = _Ended(job.recorded_end_ms or job.submit_ms + (job.recorded_wait_ms or 0) + job.run_ms, job_id)
        dag.tries[name.node].append(ended)
        heappush(dag.unfinished, ended)

    def linked(self, job: TraceJob) -> TraceJob:
        request = job.request
        if (node := self._nodes.get(request.id)) is None:
            return job
        if children := self._children[request.id]:
            request = replace(request, attrs=self._kept_claim | request.attrs)
        return replace(job, request=request, node=replace(node, children=children))

    def _parents(self, dag: _Dag, name: NodeName, submit_ms: int) -> list[_Ended]:
        """A retry waits for the node's last try. If no parent is in the trace, the jobs that just ended stand in."""
        nodes = (name.node,) if name.node in dag.tries else name.parents
        named = [job for node in nodes or () for job in dag.tries.get(node, ()) if job.end_ms <= submit_ms]
        if named or nodes == ():
            return named
        self.inferred += bool(dag.last_ended)
        return dag.last_ended
