// Shared by the Node probes.
"use strict";
const { appendFileSync } = require("fs");
const path = require("path");
const PLAN = require("./plan.json");

// Set while a runner reports, so that a runner which one of its tests starts does not.
const NESTED = "HANDRAIL_ROLL_TAKEN";

class Report {
  constructor(runner, file) {
    this.file = file || path.join(PLAN.reports, `${process.pid}-${Math.random()}`);
    if (runner) this.write({ began: runner });
  }

  write(...lines) {
    appendFileSync(this.file, lines.map((line) => JSON.stringify(line) + "\n").join(""));
  }

  test(where, titles, status, whole = titles.length === 0) {
    const file = inside(where) ?? "";
    const test = [file || where, ...titles].join("::");
    this.write({ test, file, status, whole, repeats: !whole });
  }
}

// A path relative to the clean copy, or null if it is elsewhere or installed.
function inside(file) {
  const relative = path.relative(PLAN.copy, file.replace(/^file:\/\//, "") || "/");
  return /^\.\.(\/|$)|(^|\/)node_modules\//.test(relative) ? null : relative;
}

module.exports = { NESTED, PLAN, Report, inside };
