package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/operator"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/timer"
	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/internal/wait"
)

func (c *cli) timerOf(command *cobra.Command) (timer.Timer, error) {
	access, err := c.access(command, looking)
	return timer.Timer{Name: fmt.Sprintf("primetime-%s-%s-%.6s", access.Location.Name, c.environment, nodeapi.Fingerprint(access.Location.Config))}, err
}

func (c *cli) disarm(command *cobra.Command) (bool, error) {
	t, err := c.timerOf(command)
	if err != nil {
		return false, err
	}
	return t.Remove(command.Context())
}

func (c *cli) installSchedule() *cobra.Command {
	var binaryURL string
	var every time.Duration
	command := &cobra.Command{
		Use: "install", Short: "Arm the schedule on this machine with a systemd timer, or write a GitHub workflow",
		Example: "  primetime schedule install\n  primetime schedule install --github https://example.com/primetime-linux-amd64",
		Args: cobra.MatchAll(cobra.NoArgs, func(command *cobra.Command, _ []string) error {
			if every < time.Second || every > 10*time.Minute {
				return errors.New("--every takes 1s to 10m")
			} else if command.Flags().Changed("github") && !strings.HasPrefix(binaryURL, "https://") {
				return errors.New("--github takes the https:// URL of this program, built for Linux on amd64")
			}
			return nil
		}),
	}
	command.RunE = c.onBoth(acting, func(ctx context.Context, f *fleet.Fleet, project *config.Project, _ []string) error {
		if binaryURL != "" && (project.State == "" || project.Provider.Kind == config.Local || project.Provider.Kind == config.Hosts) {
			return fault.Refused("a workflow can reach only a fleet on a cloud, whose state is in a bucket; set state, or arm a timer on a host that stays on")
		}
		if err := f.PrepareTimer(ctx, project); err != nil {
			return err
		} else if binaryURL != "" {
			return c.writeWorkflow(ctx, project, binaryURL)
		}
		return c.armTimer(ctx, command, f, project, every)
	})
	command.Flags().StringVar(&binaryURL, "github", "", "write a workflow, which fetches this program from the `URL`")
	command.Flags().DurationVar(&every, "every", time.Minute, "the pause between the timer's runs")
	return command
}

// providerVariables matches those that each provider's credentials and endpoints are found by.
func providerVariables(kind config.ProviderKind) *regexp.Regexp {
	own := map[config.ProviderKind]string{config.Hetzner: "|HCLOUD_.*", config.DigitalOcean: "|DIGITALOCEAN_.*", config.AWS: "|AWS_.*"}[kind]
	return regexp.MustCompile("^(PRIMETIME_.*|PATH|HOME|SUDO_(UID|GID|USER)|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|PROFILE)" + own + ")$")
}

// armTimer reports success only once the timer has made a run of its own.
func (c *cli) armTimer(ctx context.Context, command *cobra.Command, f *fleet.Fleet, project *config.Project, every time.Duration) error {
	t, err := c.timerOf(command)
	self, selfErr := c.selfOnFleet()
	if err := cmp.Or(err, selfErr); err != nil {
		return err
	}
	if project.Provider.Kind == config.AWS && os.Getenv("AWS_SESSION_TOKEN") != "" {
		return fault.Refused("the AWS keys here are temporary, and would lapse before the teardown; use lasting keys, or a profile")
	}
	var script strings.Builder
	trial := exec.CommandContext(ctx, self[0], slices.Concat(self[1:], []string{"exec", "balancer", "--", "true"})...)
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); providerVariables(project.Provider.Kind).MatchString(name) && !strings.ContainsAny(name, " -.$") {
			fmt.Fprintf(&script, "export %s=%s\n", name, shell.Join(value))
			trial.Env = append(trial.Env, variable)
		}
	}
	if output, err := trial.CombinedOutput(); err != nil {
		return fault.Refused("a timer, which has no SSH agent and only the provider's variables, could not reach the balancers: %s", oneLine(string(output)))
	}
	fmt.Fprintf(&script, "exec %s\n", shell.Join(append(self, "schedule", "run", "--as", bySystemd)...))
	began := time.Now()
	if err := t.Install(ctx, script.String(), every); err != nil {
		return err
	}
	patience, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err = wait.Until(patience, time.Second, func() error {
		if schedule, err := f.Schedule(); err != nil || schedule.Timer.Heard.After(began) || f.Gone() {
			return err
		}
		return fmt.Errorf("the timer is installed, but has not reached the fleet; see `journalctl --user --unit %s`", t.Name)
	})
	if err != nil {
		return err
	}
	return c.reportLine(struct {
		Timer string `json:"timer"`
	}{t.Name}, "Armed: %s.timer runs every %s, and removes itself once the fleet is gone. This machine must stay on.", t.Name, every)
}

func (c *cli) writeWorkflow(ctx context.Context, project *config.Project, binaryURL string) error {
	found, err := operator.Command(ctx, "git", "-C", project.Path("."), "rev-parse", "--show-cdup", "--show-prefix").Output()
	if err != nil {
		return fault.Usage("%s is in no git repository, so there is nowhere to put a workflow", c.file)
	}
	up, prefix, _ := strings.Cut(strings.TrimSuffix(string(found), "\n"), "\n")
	secrets := append([]string{store.KeyVariable, config.StateAccessVariable, config.StateSecretVariable}, map[config.ProviderKind][]string{
		config.Hetzner: {"HCLOUD_TOKEN"}, config.DigitalOcean: {"DIGITALOCEAN_TOKEN"}, config.AWS: {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
	}[project.Provider.Kind]...)
	name := "primetime-" + project.Name + "-" + c.environment
	text, err := timer.Workflow(name, binaryURL, shell.Join("--file", prefix+filepath.Base(project.File), "--environment", c.environment, "schedule", "run", "--as", byGitHub), secrets)
	if err != nil {
		return fault.Usage("%w", err)
	}
	path := project.Path(filepath.Join(up, ".github", "workflows", name+".yml"))
	if err := cmp.Or(userfs.MkdirAll(filepath.Dir(path), 0o755), userfs.WriteFile(path, text)); err != nil {
		return err
	}
	return c.reportLine(struct {
		Workflow string   `json:"workflow"`
		Secrets  []string `json:"secrets"`
	}{path, secrets}, "Wrote %s. It is NOT ARMED until you:\n1. give the repository the secrets %s (the first is what `primetime state key` prints);\n"+
		"2. push it, with the config, to the default branch;\n3. see `primetime schedule show` say that it has run.", path, strings.Join(secrets, ", "))
}

func (c *cli) removeSchedule() *cobra.Command {
	return &cobra.Command{
		Use: "uninstall", Short: "Remove this machine's timer", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, args []string) error {
			var removed bool
			err := c.onFleet(acting, func(_ context.Context, f *fleet.Fleet, _ []string) (err error) {
				if removed, err = c.disarm(command); removed {
					return errors.Join(err, f.ForgetTimer())
				}
				return err
			})(command, args)
			if errors.Is(err, store.ErrNoFleet) {
				removed, err = c.disarm(command)
			}
			if err != nil {
				return err
			}
			return c.reportLine(struct {
				Removed bool `json:"removed"`
			}{removed}, "%s", either(removed, "The timer is removed.", "Nothing to do: this machine has no timer for the fleet."))
		},
	}
}
