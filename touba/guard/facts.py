"""Everything that the rules may consult about one tool, called by one owner."""

from attrs import frozen

from touba.air.definitions import Agent, Program, Skill, Strategy, Tool
from touba.air.refs import MemoryAccess, Ref
from touba.air.statements import ApprovalPolicy
from touba.host.files import HostFiles
from touba.host.handler_specs import McpSpec
from touba.host.manifest import Binding
from touba.host.resources import Resource


@frozen
class Facts:
    program: Program
    tool: Tool
    caller_ref: Ref
    agent_ref: Ref | None
    owner_scopes: tuple[MemoryAccess, ...]
    host: HostFiles
    now: float

    @classmethod
    def gather(
        cls,
        program: Program,
        host: HostFiles,
        tool: Tool,
        caller_ref: Ref,
        agent_ref: Ref | None,
        now: float,
    ) -> "Facts":
        owner = program.definitions.get(agent_ref or caller_ref)
        scopes = owner.memory_scopes if isinstance(owner, Skill | Strategy | Agent) else ()
        return cls(program, tool, caller_ref, agent_ref, scopes, host, now)

    @property
    def owner_ref(self) -> Ref:
        """While an agent runs, it alone owns each call. Scopes never add up."""
        return self.agent_ref or self.caller_ref

    @property
    def binding(self) -> Binding:
        """For the rules that come after the one which demands a binding."""
        binding = self.host.binding(self.tool.ref)
        if binding is None:
            raise LookupError(self.tool.ref)
        return binding

    @property
    def resources(self) -> dict[Ref, Resource]:
        """The bindings of the tool's own memories, and no others."""
        found = ((need.ref, self.host.resource(need.ref)) for need in self.tool.memory_accesses)
        return {ref: resource for ref, resource in found if resource}

    @property
    def delivered_secrets(self) -> tuple[str, ...]:
        """What the tool or its handler names, and what its memories list and its binding grants."""
        listed = (handle for resource in self.resources.values() for handle in resource.secrets)
        granted = (handle for handle in listed if handle in self.binding.secrets)
        handler = self.binding.handler
        bearer = [handler.bearer] if isinstance(handler, McpSpec) and handler.bearer else []
        return tuple(dict.fromkeys((*self.tool.secrets, *bearer, *granted)))

    @property
    def required_secrets(self) -> tuple[str, ...]:
        resources = self.resources.values()
        return tuple(dict.fromkeys(handle for it in resources for handle in it.required_secrets))

    @property
    def agent_secrets(self) -> tuple[str, ...]:
        scopes = self.host.manifest.agent_secret_scopes if self.host.manifest else {}
        return scopes.get(self.agent_ref or "", ())

    @property
    def approval_policies(self) -> tuple[ApprovalPolicy, ...]:
        """The source's and then the manifest's. A decision must satisfy all that ask."""
        return tuple(
            ApprovalPolicy(it.role, it.exclude_signers, it.distinct_from, it.timeout_ms)
            for it in (self.tool.approval, self.binding.approval_policy)
            if it is not None
        )

    def secret_fault(self, handle: str) -> str | None:
        return self.host.vault.fault(handle, self.now)
