"""Judges each line of JSON on stdin with Agent Control's own engine and evaluators."""

import asyncio
import json
import logging
import sys
from types import SimpleNamespace

from agent_control_engine.core import ControlEngine
from agent_control_evaluators import ensure_evaluators_discovered
from agent_control_models import ControlDefinition, EvaluationRequest

logging.disable(logging.CRITICAL)
ensure_evaluators_discovered()


async def judge(case):
    control = SimpleNamespace(id=1, name="it", control=ControlDefinition(**case["definition"]))
    request = EvaluationRequest(agent_name="differential", step=case["step"], stage=case["stage"])
    response = await ControlEngine([control]).process(request)
    if response.errors:
        return "error"
    return response.matches[0].action if response.matches else "allow"


async def main():
    print(json.dumps([await judge(json.loads(line)) for line in sys.stdin]))


asyncio.run(main())
