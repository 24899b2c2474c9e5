// The roll call for mocha. Its runner is an event emitter, so no version of it need be loaded here.
"use strict";
const EventEmitter = require("events");
const { NESTED, PLAN, Report } = require("./report.cjs");

const STATUSES = { pass: "passed", fail: "failed", pending: "skipped" };

function keepGoing(suite) {
  suite.bail(false);
  suite.suites.forEach(keepGoing);
}

function listen(runner) {
  const report = new Report("mocha");
  process.env[NESTED] = report.file;
  keepGoing(runner.suite);
  if (PLAN.canary) runner.grep(new RegExp(PLAN.pattern));
  // A test can fail after it has passed, so its last word counts.
  const results = new Map();
  for (const [event, status] of Object.entries(STATUSES)) {
    runner.on(event, (test) => results.set(test, status));
  }
  runner.once("end", () => {
    for (const [test, status] of results) {
      const [file, titles] = [test.file || "", test.titlePath()];
      if (test.type === "test") report.test(file, titles, status);
      else if (titles.length > 1) report.test(file, titles.slice(0, -1), status, true);
    }
    report.write({ ended: true });
  });
}

const emit = EventEmitter.prototype.emit;
EventEmitter.prototype.emit = function (event, ...details) {
  if (event === "start" && this.suite && this.grep) {
    EventEmitter.prototype.emit = emit;
    listen(this);
  }
  return emit.call(this, event, ...details);
};
