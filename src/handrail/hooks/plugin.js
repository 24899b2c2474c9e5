// Handrail's plugin for opencode. It asks the run about each tool call, and sends model calls
// through the run's gateway. If the run does not answer, the call fails.

const MODEL_CALL =
  /^(https?:[^?]*?)(\/(?:chat\/completions|responses|messages|models\/[^/]+:(?:streamG|g)enerateContent)(?:\?.*)?)$/;
const direct = globalThis.fetch;
const routes = new Map();
let hookUrl;

async function ask(event, payload) {
  const body = JSON.stringify({ hook_event_name: event, ...payload });
  try {
    const response = await direct(hookUrl, { method: "POST", body });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return await response.json();
  } catch (error) {
    throw new Error(`Handrail did not answer (${error.message}). Stop, and tell the user.`);
  }
}

async function throughGateway(input, init) {
  const request = input instanceof Request ? input : undefined;
  const [, base, rest] = MODEL_CALL.exec(request?.url ?? String(input)) ?? [];
  if (!base || (init?.method ?? request?.method) !== "POST") return direct(input, init);
  // MCP servers have a /messages too.
  const headers = new Headers(init?.headers ?? request?.headers);
  if (rest.startsWith("/messages") && !headers.has("anthropic-version")) return direct(input, init);
  if (!routes.has(base)) {
    const version = rest.startsWith("/models/") ? "/v1beta" : "/v1";
    const { url, reason } = await ask("route", { base, version });
    if (!url) throw new Error(reason);
    routes.set(base, url);
  }
  const url = routes.get(base) + rest;
  return direct(request ? new Request(url, request) : url, init);
}

export const Handrail = async ({ directory }, { url, unset }) => {
  hookUrl = url;
  for (const name of unset) delete process.env[name];
  globalThis.fetch = Object.assign(throughGateway, direct);
  await ask("start").catch(() => {});
  return {
    "tool.execute.before": async ({ tool, callID }, { args }) => {
      const call = { cwd: directory, tool_name: tool, tool_use_id: callID, tool_input: args };
      const { decision, reason } = await ask("tool.execute.before", call);
      if (decision === "deny") throw new Error(reason);
    },
  };
};
