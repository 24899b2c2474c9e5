// The roll call for vitest. Version 3 replaced `onFinished` with `onTestRunEnd`.
"use strict";
const { NESTED, Report } = require("./report.cjs");

const STATUSES = { pass: "passed", fail: "failed" };

module.exports = class {
  report = new Report(null, process.env[NESTED]);

  onTestRunEnd(modules) {
    this.onFinished(modules.map((module) => module.task));
  }

  onFinished(files = []) {
    if (this.done) return;
    this.done = true;
    for (const file of files) this.visit(file.filepath, file, []);
    this.report.write({ ended: true });
  }

  // A suite that fails in itself, as on a failed import or hook, marks its tests as skipped.
  visit(file, task, titles, broken = false) {
    const status = broken ? "failed" : STATUSES[task.result?.state] || "skipped";
    if (!task.tasks) return this.report.test(file, titles, task.mode === "todo" ? "skipped" : status);
    const fails = Boolean(task.result?.errors?.length);
    if (fails && !task.tasks.length) this.report.test(file, titles, "failed");
    for (const inner of task.tasks) this.visit(file, inner, [...titles, inner.name], fails && !inner.result);
  }
};
