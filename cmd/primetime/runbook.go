package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/runbooks"
)

func (c *cli) runbook() *cobra.Command {
	return parent("runbook", "Find the runbook for what is wrong, and follow it",
		&cobra.Command{Use: "list", Short: "List the built-in runbooks, and those in the project's runbooks folder", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
			books := c.runbooks()
			return c.report(books, func(w io.Writer) {
				for _, book := range books {
					fmt.Fprintf(w, "%s\t%s%s\n", book.Name, book.Title, either(book.Own, " (yours)", ""))
				}
			})
		}},
		&cobra.Command{Use: "show RUNBOOK", Short: "Print a runbook, to read or to start your own from", Args: cobra.ExactArgs(1),
			Example: "  primetime runbook show mail-stuck > draft.md",
			RunE: func(_ *cobra.Command, args []string) error {
				book, err := c.findRunbook(args[0])
				if err == nil {
					_, err = io.WriteString(c.out, book.Source)
				}
				return err
			}},
		&cobra.Command{Use: "suggest", Short: "Name the runbooks that the fleet's symptoms call for", Args: cobra.NoArgs, RunE: c.onFleet(looking, c.suggest)},
		c.runRunbook(), c.undoRunbook(),
		&cobra.Command{Use: "timeline", Short: "Show what the runbooks have done", Args: cobra.NoArgs, RunE: c.onFleet(looking, func(_ context.Context, f *fleet.Fleet, _ []string) error {
			entries, err := f.Timeline()
			if err != nil {
				return err
			}
			return c.report(append([]runbooks.Entry{}, entries...), func(w io.Writer) {
				fmt.Fprintln(w, "TIME\tWHO\tRUNBOOK\tOUTCOME\tSTEP")
				for _, e := range entries {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%.160s\n", e.Time.Local().Format(time.DateTime), e.Who, e.Runbook, e.Outcome, oneLine(e.Text))
				}
			})
		})})
}

func (c *cli) runbooks() []*runbooks.Runbook {
	books, problems := runbooks.All(filepath.Dir(c.file))
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		c.progress.Warn(problems[name].Error())
	}
	return books
}

func (c *cli) findRunbook(name string) (*runbooks.Runbook, error) {
	books, problems := runbooks.All(filepath.Dir(c.file))
	var names []string
	for _, book := range books {
		if names = append(names, book.Name); book.Name == strings.ToLower(name) {
			return book, nil
		}
	}
	return nil, cmp.Or(problems[strings.ToLower(name)], fault.Usage("there is no runbook named %q; choose from: %s", name, strings.Join(names, ", ")))
}

type suggestion struct {
	health.Symptom
	Runbook string   `json:"runbook,omitempty"`
	Others  []string `json:"others,omitempty"`
	inputs  []string
}

// suggestFor prefers the project's own runbook.
func suggestFor(books []*runbooks.Runbook, symptom health.Symptom) suggestion {
	s := suggestion{Symptom: symptom}
	for _, book := range books {
		if !slices.Contains(book.Treats, symptom.Subject) {
			continue
		}
		if s.Others = append(s.Others, book.Name); s.Runbook == "" || book.Own {
			s.Runbook, s.inputs = book.Name, nil
			for _, input := range book.Inputs {
				s.inputs = append(s.inputs, input.Name+"="+either(input.Name == "NODE" && symptom.Node != "", symptom.Node, "..."))
			}
		}
	}
	s.Others = slices.DeleteFunc(s.Others, func(name string) bool { return name == s.Runbook })
	return s
}

func (s suggestion) arguments() string {
	return strings.Join(append([]string{s.Runbook}, s.inputs...), " ")
}

// advice is a runbook, or the one command that a symptom without one needs.
func (s suggestion) advice(status fleet.Status) string {
	astray := func(node fleet.NodeStatus) bool { return node.Name == s.Node && node.Release != status.Release }
	switch {
	case s.Runbook != "":
		return "runbook run " + s.arguments()
	case s.Subject == health.Closed:
		return "reopen   # unless the site has moved"
	case s.Subject == health.Backup:
		return "status   # which says why"
	case s.Subject == health.OddNode && slices.ContainsFunc(status.Nodes, astray):
		return "rollback " + status.Release + "   # unless a deploy is running"
	case s.Subject == health.OddNode:
		return "node drain " + s.Node
	}
	return "node start " + s.Node
}

func (c *cli) suggest(ctx context.Context, f *fleet.Fleet, _ []string) error {
	books, status, suggestions := c.runbooks(), f.Diagnosis(ctx), []suggestion{}
	for _, symptom := range status.Symptoms {
		suggestions = append(suggestions, suggestFor(books, symptom))
	}
	return c.report(suggestions, func(w io.Writer) {
		if len(suggestions) == 0 {
			fmt.Fprintln(w, "Nothing is wrong that Primetime can see.")
		}
		for _, s := range suggestions {
			fmt.Fprintf(w, "%s\n  %s %s\n", s.Symptom, c.invocation(), s.advice(status))
			if len(s.Others) > 0 {
				fmt.Fprintf(w, "  or: %s\n", strings.Join(s.Others, ", "))
			}
		}
	})
}
