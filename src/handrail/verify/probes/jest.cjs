// The roll call for jest.
"use strict";
const { NESTED, Report } = require("./report.cjs");

module.exports = class {
  report = new Report(null, process.env[NESTED]);

  onTestResult(_, { testFilePath, testResults, testExecError }) {
    if (testExecError) this.report.test(testFilePath, [], "failed");
    for (const { ancestorTitles, title, status } of testResults) {
      const known = status === "passed" || status === "failed";
      this.report.test(testFilePath, [...ancestorTitles, title], known ? status : "skipped");
    }
  }

  onRunComplete() {
    this.report.write({ ended: true });
  }
};
