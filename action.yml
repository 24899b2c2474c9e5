name: Handrail verify
description: Check that the original tests really ran and passed on this branch, whoever wrote it.
branding:
  icon: shield
  color: green

inputs:
  base:
    description: The ref that the branch merges into. By default, the pull request's base.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  check:
    description: The command that says whether the work is done. By default, the merge base's.
    default: ""
  scope:
    description: Globs that may change, one a line.
    default: ""
  protect:
    description: More globs that may not change, one a line.
    default: ""
  unlock:
    description: Protected globs that a person has agreed may change, one a line.
    default: ""
  working-directory:
    description: The project's folder.
    default: "."

outputs:
  verdict:
    description: verified, no_regression, failed, tampered, out_of_scope, inconclusive or unchecked.
    value: ${{ steps.verify.outputs.verdict }}
  report:
    description: The path of the report, as JSON.
    value: ${{ steps.verify.outputs.report }}

runs:
  using: composite
  steps:
    # Handrail gets a Python of its own, and the project's stays first on the PATH.
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install Handrail
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/handrail"
        "$RUNNER_TEMP/handrail/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"

    - id: verify
      name: Verify
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_BASE: ${{ inputs.base }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_SCOPE: ${{ inputs.scope }}
        INPUT_PROTECT: ${{ inputs.protect }}
        INPUT_UNLOCK: ${{ inputs.unlock }}
      run: |
        if [ -z "$INPUT_BASE" ]; then
          echo "::error::Outside a pull request, set the input 'base'."
          exit 2
        fi
        report="$(mktemp -d "$RUNNER_TEMP/handrail-report.XXXXXX")/report.json"
        options=("--base=$INPUT_BASE" "--report=$report" "--summary=$GITHUB_STEP_SUMMARY")
        if [ -n "$INPUT_CHECK" ]; then options+=("--check=$INPUT_CHECK"); fi
        each() {
          while read -r glob; do
            if [ -n "$glob" ]; then options+=("--$1=$glob"); fi
          done <<< "${2//$'\r'/}"
        }
        each scope "$INPUT_SCOPE"
        each protect "$INPUT_PROTECT"
        each unlock "$INPUT_UNLOCK"
        status=0
        "$RUNNER_TEMP/handrail/bin/handrail" verify "${options[@]}" || status=$?
        if [ -f "$report" ]; then
          read_verdict='import json, sys; print(json.load(sys.stdin)["verdict"])'
          verdict="$("$RUNNER_TEMP/handrail/bin/python" -I -c "$read_verdict" < "$report")"
          printf 'verdict=%s\nreport=%s\n' "$verdict" "$report" >> "$GITHUB_OUTPUT"
        fi
        exit "$status"
