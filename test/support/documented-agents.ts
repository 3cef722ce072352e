// Antigravity, Maka and Grok as their sources and docs describe them, traps included. The real ones are not run.
import { SCRIPTED_AGENT, type World } from "./world.ts";

const select = (id: string, category: string, currentValue: string, values: string[]) => {
  return {
    id,
    name: id,
    category,
    type: "select",
    currentValue,
    options: values.map((value) => ({ value, name: value })),
  };
};
/** Each keeps its sessions in its home. */
const STORE = 'const store = (id) => process.env.HOME + "/.stored-" + id;';
const MAKE = `${STORE} state.sessionId = "own-" + Math.random().toString(36).slice(2); fs.writeFileSync(store(state.sessionId), "");`;
const restore = (missing: string) =>
  `${STORE} if (!fs.existsSync(store(params.sessionId))) ${missing}; state.sessionId = params.sessionId; return usual();`;

const AGY_CLI = {
  hello: {
    agentCapabilities: {
      loadSession: true,
      sessionCapabilities: { resume: {}, close: {} },
      _meta: { antigravity: { systemPrompt: { append: true } } },
    },
  },
  session: {
    configOptions: [
      select("model", "model", "gemini-4-argon", ["gemini-4-argon", "gemini-4-neon"]),
      select("thought_level", "thought_level", "medium", ["low", "medium", "high"]),
      select("mode", "mode", "default", ["default", "accept-edits", "plan"]),
    ],
  },
  on: {
    "session/new": `${MAKE} return usual();`,
    "session/close": "return {};",
    "session/resume": restore(
      'fail(-32603, "Failed to read session " + params.sessionId + "; retry, or load it with session/load")',
    ),
    // A second prompt joins the turn: the first is answered at once, and the newest when all work is done.
    "session/prompt": `state.overtake?.({ stopReason: "end_turn" });
      state.work = Promise.all([state.work?.catch(() => {}), usual()]).then(([, result]) => result);
      return Promise.race([state.work, new Promise((resolve) => { state.overtake = resolve; })]);`,
  },
};

const SIGNED_IN = 'if (!state.authenticated) fail(-32603, "Internal error");';
const AGY_STANDALONE = {
  hello: { authMethods: [{ id: "oauth-personal" }, { id: "gemini-api-key" }] },
  session: {
    models: {
      currentModelId: "gemini-4-argon-low",
      availableModels: ["argon-low", "argon-medium", "argon-high", "neon-low"].map((id) => ({
        modelId: `gemini-4-${id}`,
      })),
    },
  },
  on: {
    "session/new": `${SIGNED_IN} ${MAKE} return usual();`,
    "session/load": SIGNED_IN + restore('fail(-32002, "Resource not found")'),
    "_session/steering": "return null;",
    "session/prompt": `if (state.busy) { say("Concurrent receive_steps() calls are not supported"); return { stopReason: "end_turn" }; }
      state.busy = true; try { return await usual(); } finally { state.busy = false; }`,
  },
};

const MAKA_LEVELS = { "maka-small": ["default", "low"], "maka-large": ["default", "off", "high", "max"] };
const maka = (injects: boolean) => ({
  hello: {
    authMethods: [],
    agentCapabilities: {
      loadSession: true,
      sessionCapabilities: {
        close: {},
        ...(injects && { inject: { modes: ["queue", "steer"], steerInStream: ["finish"] } }),
      },
    },
  },
  session: {
    configOptions: [
      select("model", "model", "maka-small", Object.keys(MAKA_LEVELS)),
      select("thinking_level", "thought_level", "default", MAKA_LEVELS["maka-small"]),
      select("permission_mode", "_maka/permission_mode", "bypass", ["explore", "ask", "bypass"]),
      select("collaboration_mode", "mode", "agent", ["agent", "plan"]),
    ],
  },
  // Its tools run in the Host, which has no variable of the client's.
  start: 'process.env.PATH = "/usr/bin:/bin";',
  on: {
    "session/new": `${MAKE} return usual();`,
    "session/load": restore('fail(-32602, "Session not found", { code: "not_found" })'),
    "session/close": 'fs.appendFileSync(process.env.HOME + "/maka-closed", params.sessionId + "\\n"); return {};',
    "session/set_config_option": `const [, level] = state.configOptions;
      if (!state.configOptions.find(({ id }) => id === params.configId).options.some(({ value }) => value === params.value))
        fail(-32602, "Invalid params", { field: "value", reason: "unsupported" });
      const levels = params.configId === "model" && ${JSON.stringify(MAKA_LEVELS)}[params.value];
      if (levels) Object.assign(level, { currentValue: "default", options: levels.map((value) => ({ value, name: value })) });
      return usual();`,
    "session/prompt": "state.busy = true; try { return await usual(); } finally { state.busy = false; }",
    ...(injects && {
      "session/inject": `if (!state.busy) fail(-32010, "No running turn", { reason: "no_running_turn" });
        return { messageId: "m" + id };`,
      "session/revoke_inject": "return {};",
    }),
  },
});

const GROK = {
  hello: {
    _meta: {
      modelState: { currentModelId: "grok-code", availableModels: [{ modelId: "grok-code", name: "Grok Code" }] },
    },
  },
  session: { models: {} },
  on: { "_x.ai/interject": 'return { status: "queued", from: "grok" };', "_x.ai/billing": "return { credits: 5 };" },
};

function program(world: World, path: string, options: object, preamble = ""): string {
  const folder = path.replace(/\/[^/]+$/, "");
  const agent = world.write(`${folder}/agent.mjs`, world.read(SCRIPTED_AGENT) ?? "");
  const file = world.write(`${path}.json`, JSON.stringify(options));
  if (!world.env.PATH.includes(`${world.home}/${folder}:`))
    world.env.PATH = `${world.home}/${folder}:${world.env.PATH}`;
  return world.write(path, `#!/bin/sh\n${preamble}\nexec ${process.execPath} ${agent} "$(cat ${file})"\n`, 0o755);
}

export function withAgyCli(world: World, version = "1.5.1"): World {
  program(world, "bin/agy", AGY_CLI, `[ "$1" = --version ] && exec echo ${version}; [ ${version} = 1.5.1 ] || exit 0`);
  return world;
}

export function withAgyStandalone(world: World): World {
  program(world, "bin/agy_acp_server.par", AGY_STANDALONE, '[ "$1" = --uid= ] || exit 134');
  world.write("bin/localharness_external", "#!/bin/sh\n", 0o755);
  return world;
}

export function withMaka(world: World, { injects = true, host = "running" } = {}): World {
  program(world, "bin/maka", maka(injects), `[ "$1" = runtime-host ] && exec echo "Runtime Host: ${host}"`);
  return world;
}

export function withGrok(world: World, path = "grok-bin/grok"): World {
  const verbs = `case $1 in
    login) echo "grok got: $*"; exit 7 ;;
    wait) trap 'echo stopped; exit 9' TERM; echo waiting; while :; do sleep 0.05; done ;;
  esac`;
  program(world, path, GROK, verbs);
  return world;
}
