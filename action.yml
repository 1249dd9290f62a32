name: Belay
description: Runs a coding agent on a private copy of the checkout, and gives a patch, a summary and the trace.
branding:
  icon: anchor
  color: orange

inputs:
  task:
    description: What the agent should do. Give this or task-file.
  task-file:
    description: A file that holds the task. A link that leads out of the workspace is refused.
  working-directory:
    description: The project's folder.
    default: .
  model:
    description: The model, as PROVIDER/NAME. Its key comes from the step's env.
  base-url:
    description: The model's server, if it is not the provider's own.
  mode:
    description: act, plan or ask.
  image:
    description: The sandbox's image. By default the project decides.
  checks:
    description: Commands that must pass, one a line. By default the project's.
  allow-hosts:
    description: Hosts that the sandbox may reach, one a line.
  trust-project:
    description: Whether to agree to all that the project's config asks for. Only for code that you trust.
    default: 'false'
  max-steps:
    description: Model replies allowed.
  max-time:
    description: Seconds allowed.
  max-cost:
    description: US dollars allowed.
  allow-unfinished:
    description: Whether the step passes when the run ends at a limit or with failing checks.
    default: 'false'
  artifact-name:
    description: The artifact that gets the patch and the summary. With an empty name, nothing is uploaded.
    default: belay
  upload-trace:
    description: Whether the artifact also gets the trace. Whoever can read the repository can then read the session.
    default: 'false'

outputs:
  status:
    description: done, limit, checks_failed, stopped or failed.
    value: ${{ steps.belay.outputs.status }}
  changed:
    description: true if the patch is not empty, else false.
    value: ${{ steps.belay.outputs.changed }}
  cost:
    description: In US dollars. Empty if a model has no price.
    value: ${{ steps.belay.outputs.cost }}
  patch:
    description: The path of the patch, for git apply.
    value: ${{ steps.belay.outputs.patch }}
  summary:
    description: The path of the summary, in Markdown.
    value: ${{ steps.belay.outputs.summary }}
  trace:
    description: The path of the trace, one HTML page. Empty if no session started.
    value: ${{ steps.belay.outputs.trace }}

runs:
  using: composite
  steps:
    - name: Build Belay
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error
        node esbuild.mjs

    # Inputs reach the script as variables. None may ever be written into a `run`.
    - name: Run Belay
      id: belay
      shell: bash
      run: exec node "$GITHUB_ACTION_PATH/action/main.mjs"
      env:
        INPUT_TASK: ${{ inputs.task }}
        INPUT_TASK_FILE: ${{ inputs.task-file }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_BASE_URL: ${{ inputs.base-url }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_CHECKS: ${{ inputs.checks }}
        INPUT_ALLOW_HOSTS: ${{ inputs.allow-hosts }}
        INPUT_TRUST_PROJECT: ${{ inputs.trust-project }}
        INPUT_MAX_STEPS: ${{ inputs.max-steps }}
        INPUT_MAX_TIME: ${{ inputs.max-time }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_ALLOW_UNFINISHED: ${{ inputs.allow-unfinished }}

    - name: Upload the results
      if: always() && inputs.artifact-name != '' && steps.belay.outputs.patch != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact-name }}
        path: |
          ${{ steps.belay.outputs.patch }}
          ${{ steps.belay.outputs.summary }}
          ${{ inputs.upload-trace == 'true' && steps.belay.outputs.trace || '' }}
