# Save as .github/workflows/mirror.yaml, in a repository that holds airlift.yaml and airlift.lock.
#
# Each night it looks for tags that have moved, and opens a pull request with the new lock. Only a
# push to main changes the mirror: it puts exactly the lock's digests there.
name: mirror
on:
  schedule:
    - cron: "17 2 * * *"
  push:
    branches: [main]
  workflow_dispatch:

concurrency: mirror

env:
  # Use the same airlift as on your own machine: `airlift version` prints its commit.
  AIRLIFT_VERSION: "bddb47acfe50"

jobs:
  mirror:
    # The runner must reach both the internet and the mirror.
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - name: Install airlift
        run: go install github.com/airlift/airlift/cmd/airlift@"$AIRLIFT_VERSION"

      - name: Copy what the lock says
        if: github.event_name == 'push'
        env:
          AIRLIFT_USERNAME: ${{ secrets.MIRROR_USERNAME }}
          AIRLIFT_PASSWORD: ${{ secrets.MIRROR_PASSWORD }}
        run: |
          airlift sync --locked --lock airlift.lock --no-credentials --summary "$GITHUB_STEP_SUMMARY"

      - name: Look for tags that have moved
        if: github.event_name != 'push'
        run: |
          airlift lock --lock airlift.lock --summary "$RUNNER_TEMP/summary.md"
          cat "$RUNNER_TEMP/summary.md" >> "$GITHUB_STEP_SUMMARY"

      - name: Propose the new lock
        if: github.event_name != 'push'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add airlift.lock
          if git diff --cached --quiet; then exit 0; fi
          git switch -c refresh-mirror
          git -c user.name=airlift -c user.email=airlift@example.com commit -m "Refresh the mirror"
          git push --force origin refresh-mirror
          if [ -z "$(gh pr list --head refresh-mirror --json number --jq '.[].number')" ]; then
            gh pr create --title "Refresh the mirror" --body-file "$RUNNER_TEMP/summary.md"
          else
            gh pr edit --body-file "$RUNNER_TEMP/summary.md"
          fi
