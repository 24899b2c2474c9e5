"""What a model or an agent is asked to do about one finding, and where it may write."""

from msgspec.structs import replace

from handrail.core.contract import literal_glob
from handrail.core.policy import Policy
from handrail.fix.drafts import Drafts
from handrail.fix.findings import Finding
from handrail.fix.sarif import one_line


def task(finding: Finding, drafts: Drafts) -> str:
    """The request. It starts with a word, so that no program takes it for an option."""
    source = drafts.source(finding.path)
    line = "".join(source.lines[finding.line - 1 : finding.line]) if source else ""
    return (
        f"Fix this finding of {finding.tool}, and nothing else.\n\n"
        f"Rule: {finding.rule}\nPlace: {finding.place}\nMessage: {finding.message}\n"
        + (f"Line: {one_line(line, 300)}\n" if line else "")
        + f"\nChange only {one_line(finding.path, 300)}, as little as you can, and keep its "
        "behaviour. The fix is thrown away if it adds a suppression comment or another finding, "
        "breaks a test, or touches a test or any configuration."
    )


def confined(policy: Policy, finding: Finding) -> Policy:
    """The policy, narrowed to the finding's file."""
    return replace(policy, contract=(literal_glob(finding.path),))
