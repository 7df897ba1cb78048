"""An ADK agent with a scripted model and the database session service. It knows nothing of restart-loss."""

import asyncio
import os
from contextlib import aclosing

import serving
from google.adk.agents import LlmAgent, RunConfig
from google.adk.apps import App, ResumabilityConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import DatabaseSessionService
from google.genai.types import Content, Part

CALLER = {"user_id": "caller"}


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        done = sum(bool(part.function_response) for content in llm_request.contents for part in content.parts)
        calls = [Part.from_function_call(name=tool, args={}) for tool in serving.TOOLS[done : done + 1]]
        yield LlmResponse(content=Content(role="model", parts=calls or [Part(text="All done.")]))


async def invoke(session_id, *, anew):
    async with DatabaseSessionService(os.environ["DATABASE_URL"]) as sessions:
        runner = Runner(app=app, session_service=sessions)
        if anew:
            await sessions.create_session(app_name=app.name, session_id=session_id, **CALLER)
            how = {"new_message": Content(role="user", parts=[Part(text="Handle order 42.")])}
        else:
            session = await sessions.get_session(app_name=app.name, session_id=session_id, **CALLER)
            how = {"invocation_id": session.events[-1].invocation_id}
        config = RunConfig(custom_metadata=serving.POD or None)
        async with aclosing(runner.run_async(session_id=session_id, run_config=config, **CALLER, **how)) as events:
            async for _ in events:
                pass


agent = LlmAgent(name="clerk", model=Scripted(model="scripted"), tools=[getattr(serving, t) for t in serving.TOOLS])
app = App(name="shop", root_agent=agent, resumability_config=ResumabilityConfig(is_resumable=True))
serving.serve(lambda run: asyncio.run(invoke(run, anew=True)), lambda run: asyncio.run(invoke(run, anew=False)))
