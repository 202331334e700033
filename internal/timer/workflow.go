package timer

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/primetime-cli/primetime/internal/shell"
)

// Workflow is a GitHub Actions workflow that runs a shell line every five minutes, the most often that GitHub allows.
// A run that is under way is never cancelled by the next.
func Workflow(name, binaryURL, line string, secrets []string) ([]byte, error) {
	type step struct {
		Uses string            `yaml:"uses,omitempty"`
		Run  string            `yaml:"run,omitempty"`
		Env  map[string]string `yaml:"env,omitempty"`
	}
	type job struct {
		RunsOn string `yaml:"runs-on"`
		Steps  []step `yaml:"steps"`
	}
	var workflow struct {
		Name string `yaml:"name"`
		On   struct {
			Schedule []map[string]string `yaml:"schedule"`
			ByHand   struct{}            `yaml:"workflow_dispatch"`
		} `yaml:"on"`
		Permissions map[string]string `yaml:"permissions"`
		Concurrency string            `yaml:"concurrency"`
		Jobs        map[string]job    `yaml:"jobs"`
	}
	if strings.Contains(binaryURL+line, "${{") {
		return nil, errors.New("GitHub would read the ${{ in the URL or the config's path as an expression; use one without it")
	}
	env := map[string]string{}
	for _, secret := range secrets {
		env[secret] = "${{ secrets." + secret + " }}"
	}
	workflow.Name, workflow.Concurrency, workflow.Permissions = name, name, map[string]string{"contents": "read"}
	workflow.On.Schedule = []map[string]string{{"cron": "*/5 * * * *"}}
	workflow.Jobs = map[string]job{"run": {"ubuntu-latest", []step{
		{Uses: "actions/checkout@v4"},
		{Run: `curl --fail --silent --show-error --location --retry 3 --output "$RUNNER_TEMP/primetime" ` + shell.Join(binaryURL) + ` && chmod +x "$RUNNER_TEMP/primetime"`},
		{Run: `"$RUNNER_TEMP/primetime" ` + line, Env: env},
	}}}
	return yaml.Marshal(workflow)
}
