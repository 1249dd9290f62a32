# Label an issue "belay": the agent works on it, and the issue gets the summary.
name: Belay on an issue
on:
  issues:
    types: [labeled]

permissions: {}

jobs:
  belay:
    # Only people with triage access can label, and the issue's author must be one of the project's own.
    if: >-
      github.event.label.name == 'belay' &&
      contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.issue.author_association)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/belay@COMMIT
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          task: |
            ${{ github.event.issue.title }}

            ${{ github.event.issue.body }}
          max-cost: 2
          max-time: 1200

  # A job of its own, so that the one with the agent has no token that can write.
  comment:
    needs: belay
    if: ${{ !cancelled() && needs.belay.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      issues: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: belay
      - env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.issue.number }}
        run: |
          printf '\n[The patch](%s)\n' "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" >> summary.md
          gh issue comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file summary.md
