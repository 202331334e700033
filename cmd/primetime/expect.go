package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/wait"
)

func (c *cli) expect() *cobra.Command {
	var within time.Duration
	var only string
	command := &cobra.Command{
		Use: "expect SUBJECT|NODE...", Short: "Fail unless these are well; for runbooks and scripts", Args: cobra.MinimumNArgs(1),
		Long:    fmt.Sprintf("Fail unless these are well; for runbooks and scripts.\n\nThe subjects are %v.", health.Subjects()),
		Example: "  primetime expect database web-2\n  primetime expect capacity --within 1m",
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			var subjects []health.Subject
			var nodes []string
			for _, arg := range args {
				if slices.Contains(health.Subjects(), health.Subject(arg)) {
					subjects = append(subjects, health.Subject(arg))
				} else if machine, err := f.Node(arg); err != nil {
					return fault.Usage("%w; the subjects are %v", err, health.Subjects())
				} else {
					nodes = append(nodes, machine.Name)
				}
			}
			if only != "" {
				machine, err := f.Node(only)
				if only = machine.Name; err != nil {
					return err
				}
			}
			patience, cancel := context.WithTimeout(ctx, within)
			defer cancel()
			if err := wait.Until(patience, 2*time.Second, func() error { return unwell(f.Diagnosis(ctx), subjects, nodes, only) }); err != nil {
				return err
			}
			return c.reportLine(struct {
				Well []string `json:"well"`
			}{args}, "Well: %s.", strings.Join(args, ", "))
		}),
	}
	command.Flags().DurationVar(&within, "within", 0, "keep looking for this long")
	command.Flags().StringVar(&only, "node", "", "count only the subjects' symptoms on this `NODE`")
	return command
}

func unwell(status fleet.Status, subjects []health.Subject, nodes []string, only string) (err error) {
	for _, symptom := range status.Symptoms {
		if slices.Contains(subjects, symptom.Subject) && cmp.Or(only, symptom.Node) == symptom.Node {
			err = errors.Join(err, errors.New(symptom.String()))
		}
	}
	for _, node := range status.Nodes {
		// A node that says nothing shows no symptom of any subject, and is not well for that.
		if slices.Contains(nodes, node.Name) && !node.Healthy || node.Name == only && node.Vitals == nil {
			err = errors.Join(err, fmt.Errorf("%s: %s", node.Name, cmp.Or(node.Problem, "it gives no vitals")))
		}
	}
	return err
}
