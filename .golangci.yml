version: "2"
run:
  build-tags: [drills, bench, live]
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, rowserrcheck, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    depguard:
      rules:
        pulumi-stays-in-stacks:
          files: ["!**/stacks/*.go"]
          deny:
            - {pkg: github.com/pulumi, desc: only the stacks package drives Pulumi}
        nothing-above-knows-the-provider:
          files: ["!**/cmd/primetime/platform*.go", "!**/stacks/**", "!**/e2e/**"]
          deny:
            - {pkg: github.com/primetime-cli/primetime/stacks/aws, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/cloud, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/digitalocean, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/hetzner, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/hosts, desc: use the interfaces in stacks}
            - {pkg: github.com/primetime-cli/primetime/stacks/local, desc: use the interfaces in stacks}
        only-the-cli-is-above-the-fleet:
          files: ["!**/cmd/primetime/**", "!**/internal/dashboard/**"]
          deny:
            - {pkg: github.com/primetime-cli/primetime/internal/fleet, desc: return a value for the CLI to use}
            - {pkg: github.com/primetime-cli/primetime/internal/dashboard, desc: return a value for the CLI to use}
            - {pkg: github.com/primetime-cli/primetime/internal/ui, desc: return a value for the CLI to use}
            - {pkg: github.com/primetime-cli/primetime/internal/timer, desc: return a value for the CLI to use}
        node-code-stays-on-nodes:
          files: ["!**/cmd/primetime-node/**", "!**/internal/node/**"]
          deny:
            - {pkg: github.com/primetime-cli/primetime/internal/node$, desc: call it through nodeapi}
            - {pkg: github.com/primetime-cli/primetime/internal/node/, desc: call it through nodeapi}
        nodes-know-nothing-of-the-operator:
          files: ["**/internal/node/**", "**/internal/nodeapi/**", "**/cmd/primetime-node/**"]
          deny:
            - {pkg: github.com/primetime-cli/primetime/internal/config, desc: send it in the request}
            - {pkg: github.com/primetime-cli/primetime/internal/store, desc: send it in the request}
            - {pkg: github.com/primetime-cli/primetime/internal/remote, desc: send it in the request}
            - {pkg: github.com/primetime-cli/primetime/roles, desc: send it in the request}
            - {pkg: github.com/primetime-cli/primetime/stacks, desc: send it in the request}
        config-and-roles-touch-no-machine:
          files: ["**/internal/config/**", "**/internal/topology/**", "**/roles/**", "**/templates/**", "**/internal/health/**", "**/internal/timetable/**"]
          deny:
            - {pkg: github.com/primetime-cli/primetime/internal/store, desc: take it as a value}
            - {pkg: github.com/primetime-cli/primetime/internal/remote, desc: take it as a value}
            - {pkg: github.com/primetime-cli/primetime/internal/plan, desc: take it as a value}
            - {pkg: github.com/primetime-cli/primetime/stacks, desc: take it as a value}
        stacks-know-nothing-of-what-runs:
          files: ["**/stacks/**"]
          deny:
            - {pkg: github.com/primetime-cli/primetime/internal/remote, desc: nodes are changed by the fleet}
            - {pkg: github.com/primetime-cli/primetime/internal/plan, desc: nodes are changed by the fleet}
            - {pkg: github.com/primetime-cli/primetime/roles, desc: nodes are changed by the fleet}
    errcheck:
      exclude-functions:
        - (*os.Root).Remove
        - (*github.com/google/renameio/v2.PendingFile).Cleanup
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
