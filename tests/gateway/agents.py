"""Small agents on the providers' own SDKs, which keep their history as real hosts do."""

import json

SCHEMAS = {
    "write_file": {
        "type": "object",
        "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
        "required": ["path", "content"],
    },
    "bash": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
    },
    "ask": {
        "type": "object",
        "properties": {"questions": {"type": "array", "items": {"type": "string"}}},
        "required": ["questions"],
    },
}
MODEL = "priced"
KEY = "dummy-key-of-the-caller"


class Agent:
    """`url` has no version. `calls` and `text` are all that the agent was given."""

    def __init__(self, url, stream, task="Fix add()."):
        self.stream, self.history, self.calls, self.text = stream, [], [], ""
        self.connect(url)
        self.say(task)

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def run(self, execute=lambda name, arguments: "ok"):
        while self.step(execute):
            pass
        return self

    def step(self, execute=lambda name, arguments: "ok"):
        calls = self.ask()
        self.calls += [(name, arguments) for _, name, arguments in calls]
        if calls:
            self.answer([(id, name, execute(name, arguments)) for id, name, arguments in calls])
        return bool(calls)


class Anthropic(Agent):
    def connect(self, url):
        import anthropic

        self.client = anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0)

    def ask(self):
        tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
        request = {"model": MODEL, "max_tokens": 1000, "messages": self.history, "tools": tools}
        if self.stream:
            with self.client.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = self.client.messages.create(**request)
        blocks = [block.model_dump(exclude_none=True) for block in message.content]
        self.history.append({"role": "assistant", "content": blocks})
        self.text += "".join(block.get("text", "") for block in blocks)
        calls = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
        assert (message.stop_reason == "tool_use") == bool(calls)
        return calls

    def answer(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": t} for id, _, t in results]
        self.history.append({"role": "user", "content": blocks})


class Chat(Agent):
    def connect(self, url):
        import openai

        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)

    def ask(self):
        from openai.lib.streaming.chat import ChatCompletionStreamState

        tools = [
            {"type": "function", "function": {"name": name, "parameters": schema}}
            for name, schema in SCHEMAS.items()
        ]
        completion = self.client.chat.completions.create(
            model=MODEL, messages=self.history, tools=tools, stream=self.stream
        )
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in completion:
                assert chunk.choices, "many agents read choices[0] without looking"
                state.handle_chunk(chunk)
            completion = state.current_completion_snapshot
        choice = completion.choices[0]
        calls = [
            (c.id, c.function.name, c.function.arguments) for c in choice.message.tool_calls or ()
        ]
        message = {"role": choice.message.role, "content": choice.message.content}
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
                for id, name, text in calls
            ]
        self.history.append(message)
        self.text += choice.message.content or ""
        assert message["role"] == "assistant"
        assert (choice.finish_reason == "tool_calls") == bool(calls)
        return [(id, name, json.loads(text)) for id, name, text in calls]

    def answer(self, results):
        self.history += [{"role": "tool", "tool_call_id": id, "content": t} for id, _, t in results]


class Responses(Chat):
    def ask(self, **options):
        tools = [{"type": "function", "name": n, "parameters": s} for n, s in SCHEMAS.items()]
        request = {"model": MODEL, "input": self.history, "tools": tools, "store": False} | options
        if self.stream:
            with self.client.responses.stream(**request) as events:
                done = [e.item for e in events if e.type == "response.output_item.done"]
                self.response = events.get_final_response()
            assert [item.id for item in done] == [item.id for item in self.response.output]
        else:
            self.response = self.client.responses.create(**request)
        items = [item.model_dump(exclude_none=True) for item in self.response.output]
        self.history += items
        self.text += self.response.output_text
        calls = [item for item in items if item["type"] == "function_call"]
        return [(c["call_id"], c["name"], json.loads(c["arguments"])) for c in calls]

    def answer(self, results):
        self.history += [
            {"type": "function_call_output", "call_id": id, "output": text}
            for id, _, text in results
        ]


class Gemini(Agent):
    def connect(self, url):
        from google import genai

        self.client = genai.Client(api_key=KEY, http_options={"base_url": url})

    def say(self, text):
        self.history.append({"role": "user", "parts": [{"text": text}]})

    def ask(self):
        declared = [{"name": n, "parameters_json_schema": s} for n, s in SCHEMAS.items()]
        config = {"tools": [{"function_declarations": declared}]}
        request = {"model": MODEL, "contents": self.history, "config": config}
        models = self.client.models
        chunks = (
            list(models.generate_content_stream(**request))
            if self.stream
            else [models.generate_content(**request)]
        )
        candidates = [candidate for chunk in chunks for candidate in chunk.candidates or ()]
        assert sum(bool(candidate.finish_reason) for candidate in candidates) == 1
        parts = [p for c in candidates for p in c.content.parts or () if not p.thought]
        self.history.append({"role": "model", "parts": parts})
        self.text += "".join(part.text or "" for part in parts)
        calls = [part.function_call for part in parts if part.function_call]
        return [(call.id, call.name, call.args) for call in calls]

    def answer(self, results):
        answers = [{"id": id, "name": n, "response": {"output": t}} for id, n, t in results]
        self.history.append({"role": "user", "parts": [{"function_response": a} for a in answers]})


AGENTS = [Anthropic, Chat, Responses, Gemini]


def history_of(request):
    return next(request.body[k] for k in ("messages", "input", "contents") if k in request.body)


def assert_sound(model):
    """Each request extends the one before, and every call in it has one result."""
    before = []
    for request in model.turns:
        history = history_of(request)
        assert history[: len(before)] == before
        calls, results = [], []
        for part in _objects(history):
            kind = part.get("type")
            if kind in ("tool_use", "function", "function_call"):
                calls.append(part.get("call_id") or part["id"])
                json.loads(part.get("function", part).get("arguments", "{}"))
            elif kind in ("tool_result", "function_call_output") or part.get("role") == "tool":
                results.append(
                    part.get("tool_use_id") or part.get("call_id") or part["tool_call_id"]
                )
            calls += [part["functionCall"]["name"]] if "functionCall" in part else []
            results += [part["functionResponse"]["name"]] if "functionResponse" in part else []
        assert sorted(calls) == sorted(results)
        before = history


def _objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _objects(inner)
