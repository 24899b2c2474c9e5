// The roll call for node:test. It writes to our report, and adds nothing to the output.
"use strict";
const { readFileSync } = require("fs");
const path = require("path");
const { NESTED, Report } = require("./report.cjs");

module.exports = async function* (events) {
  const report = process.env[NESTED] ? null : new Report("node");
  const titles = [];
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (!report || (type !== "test:pass" && type !== "test:fail")) continue;
    const file = data.file || process.argv[1] || "";
    const status = data.skip || data.todo ? "skipped" : type === "test:pass" ? "passed" : "failed";
    if (data.nesting === 0 && path.resolve(data.name) === file) {
      // A file that names no test is listed as one. A pass proves only that it exited with 0.
      const declares = /^\s*(await )?(test|it|describe|suite)\s*[.(]/m.test(readFileSync(file, "utf8"));
      report.test(file, [], declares && status === "passed" ? "skipped" : status);
    } else if (data.details?.type !== "suite") {
      report.test(file, [...titles.slice(0, data.nesting), data.name], status);
    } else if (status === "failed" && data.details.error?.failureType !== "subtestsFailed") {
      report.test(file, [...titles.slice(0, data.nesting), data.name], status, true);
    }
  }
  report?.write({ ended: true });
};
