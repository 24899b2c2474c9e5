// Runs first in each Node process of the check. It gives the runners our reporter, narrows a run
// to the plan's files, and notices source that has the last word on the exit status.
"use strict";
const fs = require("fs");
const { unescape } = require("querystring");
const path = require("path");
const { NESTED, PLAN, Report, inside } = require("./report.cjs");

const script = process.argv[1] || "";
const escaped = (name) => name.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

function addArguments(...added) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...added);
}

function dropOption(pattern, takesValue) {
  for (let at = process.argv.length - 1; at > 1; at--) {
    const [name, value] = process.argv[at].split("=");
    const hasValue = value === undefined && takesValue.test(process.argv[at + 1] || "");
    if (pattern.test(name)) process.argv.splice(at, hasValue ? 2 : 1);
  }
}

// The canary goes in only now, after any linter or compiler that the check runs first.
function addCanary(name) {
  const file = path.join(PLAN.copy, name);
  const addition = PLAN.append[name];
  if (addition && !fs.readFileSync(file, "utf8").includes(PLAN.canary)) {
    fs.appendFileSync(file, addition);
  }
}

function narrow(files) {
  if (PLAN.only === null) return;
  const hasCommand = ["run", "watch"].includes(process.argv[2]);
  process.argv.splice(hasCommand ? 3 : 2, 0, ...files);
  if (!process.argv.includes("--passWithNoTests")) addArguments("--passWithNoTests");
  if (!PLAN.canary) return;
  PLAN.only.forEach(addCanary);
  dropOption(/^(-t|--testNamePattern)$/, /./);
  addArguments(`--testNamePattern=${PLAN.pattern}`);
}

function take(runner, ...options) {
  if (process.argv.some((word) => /^(--(version|help|listTests|clearCache|showConfig)|list)$/.test(word))) {
    return;
  }
  process.env[NESTED] = new Report(runner).file;
  dropOption(/^(-b|--bail)$/, /^\d+$/);
  const files = (PLAN.only || []).map((file) => path.join(PLAN.copy, file));
  const exact = runner === "vitest" || process.argv.includes("--runTestsByPath");
  narrow(exact ? files : files.map(escaped));
  addArguments("--bail=0", ...options);
}

function narrowNodeTest() {
  const file = inside(script);
  if (process.env.NODE_TEST_CONTEXT) {
    process.env[NESTED] = "1";
    if (PLAN.only !== null && !PLAN.only.includes(file)) process.exit(0);
  }
  if (PLAN.canary && file !== null) plantCanary([file]);
}

// For runners whose tests assert with Node's own module.
function plantCanary(files) {
  files.forEach(addCanary);
  const owners = [require("assert"), require("assert").strict];
  const originals = owners.map((owner) => Object.entries(owner));
  process[Symbol.for(PLAN.canary)] = () =>
    owners.some((owner, at) => originals[at].some(([name, was]) => owner[name] !== was));
}

// The project's files on the stack, innermost first.
function stack() {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 100;
  const frames = String(new Error().stack).matchAll(/(?<=\(|at |file:\/\/)(\/[^\n]+?):\d+:\d+/g);
  Error.stackTraceLimit = limit;
  return [...frames].map((frame) => inside(unescape(frame[1]))).filter(Boolean);
}

function reportExit(files) {
  const entry = process.argv[1] ? (inside(process.argv[1]) ?? "") : "-c";
  if (files.length) new Report().write({ exit: [...files, entry], ended: true });
}

function watchExit() {
  const [exit, entry, child] = [process.reallyExit, inside(script), process.env.NODE_TEST_CONTEXT];
  process.reallyExit = function (status) {
    const files = stack();
    const testing = child || process.moduleLoadList.includes("NativeModule test");
    if (testing && entry && (files[0] ?? entry) !== entry) {
      const skipped = { test: entry, file: entry, status: "skipped", whole: true, by: files[0] };
      new Report("node").write(skipped, { ended: true });
    } else if (!status) {
      reportExit(files);
    }
    return exit.call(this, status);
  };
}

// A handler can swallow a failed assertion, or turn a failing status into 0.
function watchHandlers() {
  const [emit, handlers, endings] = [process.emit, [], /^(exit|uncaughtException|unhandledRejection)$/];
  let failing = false;
  process.emit = function (event, ...details) {
    if (event === "newListener" && endings.test(String(details[0]))) handlers.push(stack());
    if (endings.test(String(event)) && (event !== "exit" || details[0])) failing = true;
    const heard = emit.call(this, event, ...details);
    if (event === "exit" && failing && !process.exitCode) handlers.forEach(reportExit);
    return heard;
  };
}

if (require("worker_threads").isMainThread && !process.env[NESTED]) {
  const ours = (name) => path.join(__dirname, name);
  const program = fs.existsSync(script) ? fs.realpathSync(script) : script;
  process.getBuiltinModule ??= require;
  if (/\/jest(-cli)?\/bin\/jest(\.js)?$/.test(program)) {
    dropOption(/^(-u|--updateSnapshot)$/, /^$./);
    const cache = `--cacheDirectory=${PLAN.cache}`;
    const snapshots = PLAN.only === null ? ["--ci"] : [];
    take("jest", ...snapshots, cache, "--reporters=default", `--reporters=${ours("jest.cjs")}`);
  } else if (program.endsWith("/vitest/vitest.mjs")) {
    dropOption(/^(-u|--update)$/, /^$./);
    take("vitest", "--reporter=default", `--reporter=${ours("vitest.cjs")}`);
  } else {
    if (/\/mocha\/(bin|lib\/cli)\/[^/]+$/.test(program)) {
      if (PLAN.canary) plantCanary(PLAN.only);
      require("./mocha.cjs");
    }
    narrowNodeTest();
    watchExit();
    watchHandlers();
  }
}
