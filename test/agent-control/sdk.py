"""A program written for Agent Control, with only its URL changed. It prints what became of each step."""

import asyncio
import json
import os
import sys

import agent_control
from agent_control import AgentControlClient, ControlSteerError, ControlViolationError, control

AGENT = "refund-desk-agent"


def definition(execution, path, evaluator, config, action):
    return {
        "execution": execution,
        "scope": {"stages": ["pre"]},
        "condition": {"selector": {"path": path}, "evaluator": {"name": evaluator, "config": config}},
        "action": action,
    }


CONTROLS = {
    "no-ssn": definition("server", "input", "regex", {"pattern": r"\d{3}-\d{2}-\d{4}"}, {"decision": "deny"}),
    "small-refunds": definition(
        "server",
        "input.amount",
        "regex",
        {"pattern": r"^\d{3,}$"},
        {"decision": "steer", "steering_context": {"message": "Refund 99 at most."}},
    ),
    "no-rivals": definition("sdk", "input", "list", {"values": ["Acme"], "match_mode": "contains"}, {"decision": "deny"}),
}


@control()
async def chat(message: str) -> str:
    return "replied"


async def issue_refund(amount: int) -> str:
    return "refunded"


issue_refund.tool_name = "issue_refund"
issue_refund = control()(issue_refund)


async def fate(step):
    try:
        return await step
    except ControlViolationError as error:
        return f"denied by {error.control_name}"
    except ControlSteerError as error:
        return f"steered: {error.steering_context}"


def tell(value):
    print(json.dumps(value), flush=True)


async def main():
    url = os.environ["AGENT_CONTROL_URL"]
    agent_control.init(agent_name=AGENT, server_url=url, policy_refresh_interval_seconds=0)
    async with AgentControlClient(base_url=url, api_key=os.environ["ADMIN_KEY"]) as admin:
        policy = (await agent_control.policies.create_policy(admin, "refunds"))["policy_id"]
        await agent_control.agents.add_agent_policy(admin, AGENT, policy)
        for name, data in CONTROLS.items():
            made = (await agent_control.controls.create_control(admin, name, data))["control_id"]
            if name == "small-refunds":
                await agent_control.policies.add_control_to_policy(admin, policy, made)
            else:
                await agent_control.agents.add_agent_control(admin, AGENT, made)
        listed = await agent_control.agents.list_agent_controls_typed(admin, AGENT)
    await agent_control.refresh_controls_async()

    steps = [chat("Hello"), chat("It is 123-45-6789"), chat("Try Acme"), issue_refund(500), issue_refund(50)]
    tell({"listed": [one.name for one in listed.controls], "fates": [await fate(step) for step in steps]})
    # The test changes the rules, and this process does not fetch them again.
    await asyncio.to_thread(sys.stdin.readline)
    tell(await fate(issue_refund(50)))
    await agent_control.ashutdown()


asyncio.run(main())
