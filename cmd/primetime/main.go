// Primetime takes an ordinary web app through a known traffic spike.
package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/ui"
	"github.com/primetime-cli/primetime/internal/version"
)

func main() {
	debug.SetGCPercent(30) // the heap is small apart from a release's file list, and garbage would double that
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		signal.Stop(signals) // a second one ends the process at once, which every command survives
		cancel(errors.New("interrupted; run the same command again to finish"))
	}()

	c := &cli{out: os.Stdout, progress: ui.NewProgress(os.Stderr)}
	command, err := withStrictBuiltIns(c.root()).ExecuteContextC(ctx)
	if err != nil && !c.started {
		err = fault.Usage("%w\nUsage: %s\n%s", err, command.UseLine(), cmp.Or(command.Example, "See `"+command.CommandPath()+" --help`"))
	}
	if _, silent := errors.AsType[fault.Passthrough](err); err != nil && !silent {
		c.progress.Fail(err)
	}
	os.Exit(fault.ExitCode(err))
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:     "primetime",
		Short:   "Take an ordinary web app through a known traffic spike",
		Version: version.Primetime, SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(*cobra.Command, []string) {
			c.started = true
			c.progress.Reword(c.aim)
		},
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&c.file, "file", "f", defaultFile, "the config `FILE`")
	flags.StringVarP(&c.environment, "environment", "e", store.DefaultEnvironment, "which of the config's fleets is meant, by `NAME`")
	flags.BoolVar(&c.json, "json", false, "print the result as JSON")
	flags.BoolVarP(&c.yes, "yes", "y", false, "answer yes where the command would ask")

	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Getting ready", c.demo(), c.initialise(), c.validate(), c.schema(), c.image())
	group("The fleet", c.plan(), c.up(), c.scale(), c.goLive(), c.reopen(), c.cost(), c.state(), c.down())
	group("Releases", c.deploy(), c.rollback(), c.releases(), c.run(), c.audit())
	group("Looking and reaching in", c.status(), c.logs(), c.ssh(), c.exec(), c.sshConfig(), c.inventory(), c.mail())
	group("Data", c.db(), c.uploads())
	group("The edge", c.cache(), c.tls(), c.dns())
	group("Before the night", c.check(), c.rehearse(), c.schedule())
	group("On the night", c.dashboard(), c.runbook(), c.expect(), c.emergency(), c.room(), c.node(), c.leader(), c.eventReport())
	root.AddCommand(c.version(), c.sshProxy())
	root.AddCommand(platformCommands()...)
	c.addCompletions(root)
	return root
}

// parent is a verb that only groups others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, SuggestionsMinimumDistance: 2, RunE: needChild}
	command.AddCommand(children...)
	return command
}

// needChild replaces cobra's answer to a mistyped verb, which is to print help and exit 0.
func needChild(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fault.Usage("say what to do\n\n%s", command.UsageString())
	}
	if near := command.SuggestionsFor(args[0]); len(near) > 0 {
		return fault.Usage("unknown command %q; did you mean `%s %s`?", args[0], command.CommandPath(), near[0])
	}
	return fault.Usage("unknown command %q\n\n%s", args[0], command.UsageString())
}

// withStrictBuiltIns has cobra's own two commands fail on a mistyped word too.
func withStrictBuiltIns(root *cobra.Command) *cobra.Command {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "completion":
			command.Args, command.RunE = cobra.ArbitraryArgs, needChild
		case "help":
			command.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		}
	}
	return root
}
