name: shape-remodeler
description: Check each registry against its lock, and show what a change does to its boundary.
inputs:
  path:
    description: The folder that holds the registries, or one registry.
    default: .
  against:
    description: The commit to compare with. With none, the registries are only checked.
    default: ${{ github.event.pull_request.base.sha || github.event.before }}
  strict:
    description: Whether a warning fails the job.
    default: "false"
  allow-breaking:
    description: Whether a change that breaks callers is only reported.
    default: "false"
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_ALLOW_BREAKING: ${{ inputs.allow-breaking }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
