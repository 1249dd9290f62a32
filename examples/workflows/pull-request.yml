# Label a pull request "belay": the agent makes its checks pass, and the pull request gets the summary.
name: Belay on a pull request
on:
  pull_request:
    types: [labeled]

permissions: {}

jobs:
  belay:
    # Only people with triage access can label, and only those with write access have a branch here. Forks never run.
    if: >-
      github.event.label.name == 'belay' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          ref: ${{ github.event.pull_request.head.sha }}
      - uses: OWNER/belay@COMMIT
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          task: |
            Run the tests and fix what fails, keeping to the aim of this pull request:

            ${{ github.event.pull_request.title }}

            ${{ github.event.pull_request.body }}
          max-cost: 2
          max-time: 1200

  # A job of its own, so that the one with the agent has no token that can write.
  comment:
    needs: belay
    if: ${{ !cancelled() && needs.belay.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: belay
      - env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          printf '\n[The patch](%s)\n' "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" >> summary.md
          gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file summary.md
