package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/ui"
)

const (
	defaultFile = "primetime.yaml"
)

// cli holds the global flags and the streams.
type cli struct {
	file, environment string
	json, yes         bool
	started           bool // the arguments were accepted
	out               io.Writer
	progress          *ui.Progress
}

// reach says how far a command goes.
type reach int

const (
	looking  reach = iota
	acting         // it is audited, and must work whoever holds the lock
	changing       // it is audited, and takes the lock
)

func (c *cli) project() (*config.Project, error) {
	project, err := config.Load(c.file)
	if err != nil {
		return nil, err
	}
	for _, warning := range project.Warnings {
		c.progress.Warn(warning.String())
	}
	return project, nil
}

var environmentName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,30}$`)

func (c *cli) access(command *cobra.Command, level reach) (access fleet.Access, err error) {
	if !environmentName.MatchString(c.environment) {
		return access, fault.Usage("%q is not an environment; use lower-case letters, digits and hyphens", c.environment)
	}
	access = fleet.Access{Location: store.Location{Environment: c.environment}, Platform: c.platform, Reporter: c.progress}
	if level == changing {
		access.Command = strings.TrimPrefix(command.CommandPath(), "primetime ")
	}
	located, err := config.Locate(c.file)
	if err != nil {
		return access, err
	}
	if access.Location.Name = located.Name; located.State != "" {
		place, err := located.StateBucket().Open(located.Detours())
		if err != nil {
			return access, fault.Usage("s3.endpoint: %w", err)
		}
		access.Location.Shared = store.Share(place, located.Name, c.environment)
	}
	if access.Location.Config, err = filepath.Abs(c.file); err != nil {
		return access, err
	}
	access.Location.Home, err = store.Home()
	return access, err
}

// onFleet makes the body of a verb that works on a fleet that exists.
func (c *cli) onFleet(level reach, run func(ctx context.Context, f *fleet.Fleet, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		access, err := c.access(command, level)
		if err != nil {
			return err
		}
		f, err := fleet.Open(command.Context(), access)
		if err != nil {
			return err
		}
		defer f.Close()
		return act(command.Context(), f, level, func(ctx context.Context) error { return run(ctx, f, args) })
	}
}

// onBoth makes the body of a verb that needs the whole config, and a fleet that exists.
func (c *cli) onBoth(level reach, run func(ctx context.Context, f *fleet.Fleet, project *config.Project, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		project, err := c.project()
		if err != nil {
			return err
		}
		return c.onFleet(level, func(ctx context.Context, f *fleet.Fleet, args []string) error { return run(ctx, f, project, args) })(command, args)
	}
}

// onProject makes the body of a verb that needs the whole config, and may be the fleet's first.
func (c *cli) onProject(level reach, run func(ctx context.Context, f *fleet.Fleet, project *config.Project) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		project, err := c.project()
		if err != nil {
			return err
		}
		access, err := c.access(command, level)
		if err != nil {
			return err
		}
		f, err := fleet.OpenOrCreate(command.Context(), access, project)
		if err != nil {
			return err
		}
		defer f.Close()
		return act(command.Context(), f, level, func(ctx context.Context) error { return run(ctx, f, project) })
	}
}

func act(ctx context.Context, f *fleet.Fleet, level reach, run func(context.Context) error) error {
	if level == looking {
		return run(ctx)
	}
	args := os.Args[1:]
	for len(args) > 2 && (args[0] == "--file" || args[0] == "--environment") { // as runbooks and timers name the fleet, whose own log this is
		args = args[2:]
	}
	return f.Act(ctx, withoutPassword(shell.Join(args...)), run)
}

var urlPassword = regexp.MustCompile(`(://[^:/@\s]*):\S*@`)

func withoutPassword(text string) string { return urlPassword.ReplaceAllString(text, "$1:[secret]@") }

// report prints a result: as JSON if asked to, and otherwise as text, with tabs making columns.
func (c *cli) report(result any, text func(w io.Writer)) error {
	if c.json {
		encoder := json.NewEncoder(c.out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	text(table)
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(c.out, regexp.MustCompile(`(?m) +$`).ReplaceAllString(c.aim(aligned.String()), ""))
	return err
}

func (c *cli) reportLine(result any, format string, args ...any) error {
	return c.report(result, func(w io.Writer) { fmt.Fprintf(w, format+"\n", args...) })
}

// invocation is how a suggested command must start, to mean this fleet.
func (c *cli) invocation() string {
	words := []string{os.Args[0]}
	if found, _ := exec.LookPath("primetime"); found == os.Args[0] {
		words[0] = "primetime"
	} else if here, err := os.Getwd(); err == nil && strings.HasPrefix(words[0], here+"/bin/") {
		words[0] = strings.TrimPrefix(words[0], here+"/")
	}
	if c.file != defaultFile {
		words = append(words, "-f", c.file)
	}
	if c.environment != store.DefaultEnvironment {
		words = append(words, "-e", c.environment)
	}
	return shell.Join(words...)
}

// aim puts the environment into the commands that a text advises, which would otherwise mean production.
func (c *cli) aim(text string) string {
	if c.environment == store.DefaultEnvironment {
		return text
	}
	aimed := "`primetime -e " + shell.Join(c.environment) + " "
	return strings.NewReplacer("`primetime -", "`primetime -", "`primetime ", aimed).Replace(text)
}

func onTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

func (c *cli) confirm(ctx context.Context, question string) error {
	if c.yes {
		return nil
	}
	if !onTerminal() {
		return fault.Refused("%s There is no terminal to ask on, so nothing was done; pass --yes", question)
	}
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return fault.Refused("nothing was done")
}

func discardFlag(command *cobra.Command, target *bool) {
	command.Flags().BoolVar(target, "discard-data", false, "save what can be saved, and go on past what cannot")
}

// either picks a word for a table.
func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
