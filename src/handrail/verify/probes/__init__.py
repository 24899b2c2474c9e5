"""Files that run inside the check's own processes, and report its tests by name.

They are copied, never imported. Each uses only its language's standard library, reads
the `plan.json` beside it, and writes lines of JSON into a new file in the plan's `reports`:
`{"began": runner}`, then `{"test", "file", "status"}` for each test, then `{"ended": true}`.
"""
