"""The data of the page of one fact."""

import json
from typing import Any

from touba.audit.lineage import Finding, Lineage, finding_json
from touba.audit.lineage_overview import fact_overview
from touba.audit.pages import all_shown, page

_SCRIPTS = ("lineage_data", "lineage_graph", "lineage_details", "lineage")


def lineage_page(lineage: Lineage) -> str:
    sides = {"origins": lineage.origins, "impact": lineage.impact, "refused": lineage.refused}
    data = {
        **{side: [_step(it) for it in findings] for side, findings in sides.items()},
        "digest": lineage.digest,
        "runs": lineage.runs_searched,
        "principal": lineage.principal,
        "warnings": lineage.notes,
        "overview": fact_overview(lineage),
        "memories": lineage.memories,
    }
    # Not shortened or escaped for display, since it is there to be pasted.
    revoke = f'"revoked_digests": {json.dumps(list(lineage.revoke), indent=2)}'
    return page("lineage", _SCRIPTS, all_shown(data) | {"revoke": revoke})


def _step(finding: Finding) -> dict[str, Any]:
    step = finding.step
    decided = (step, *(it for it in step.fed_by if it.kind == "approval"))
    return finding_json(finding) | {
        "decisions": [it.decision.sentence(it.ref, it.source) for it in decided if it.decision],
        "refusal": step.refusal,
        "refused": [it.to_json() for it in step.refused],
    }
