# A GitHub Actions job whose deploy step waits for a yes in Slack. Any other CI needs only the `sayso run` line.
name: deploy
on: workflow_dispatch
jobs:
  deploy:
    runs-on: self-hosted  # has `sayso` installed, and can reach the Sayso server
    timeout-minutes: 60   # longer than the wait plus the deploy
    steps:
      - uses: actions/checkout@v4
      - name: Deploy after a yes
        env:
          SAYSO_URL: ${{ vars.SAYSO_URL }}
          SAYSO_TOKEN: ${{ secrets.SAYSO_TOKEN }}
        # With `exec`, a cancelled job's signal reaches Sayso, which withdraws the request.
        run: exec sayso run --channel '#deploys' --timeout 30m -- ./deploy.sh production "$GITHUB_SHA"
