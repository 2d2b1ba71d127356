name: shape-remodeler
description: Check each registry, show what a change does to its boundary, and build its targets.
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
  build:
    description: With true, each target of `$build` is built. With check, a stale one fails the job.
    default: "false"
  extras:
    description: The extras that the build needs, such as "transformers,nnef".
    default: torch
  requirements:
    description: A requirements file, for what the models import and the versions of the tools.
    default: ""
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
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_EXTRAS: ${{ inputs.extras }}
        INPUT_REQUIREMENTS: ${{ inputs.requirements }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
